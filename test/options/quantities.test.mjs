import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseDuration } from '../../lib/options/duration';
import { parseSize } from '../../lib/options/size';
import { formatBytes, formatDuration, GiB, MiB } from '../../lib/text/quantities';

test.each([
  ['8G', 8 * GiB],
  ['8GB', 8 * GiB],
  ['8 GiB', 8 * GiB],
  [' 8gb ', 8 * GiB],
  ['1.5G', 1536 * MiB],
  ['512M', 512 * MiB],
  ['512MiB', 512 * MiB],
  ['1024K', MiB],
  ['1T', 1024 * GiB],
  ['0', 0],
  ['0G', 0],
  [0, 0],
  [MiB, MiB],
])('the size %j is %d bytes', (size, bytes) => {
  expect(parseSize(size, 'vram')).toBe(bytes);
});

test.each([
  '8',
  '8589934592',
  '',
  'G',
  '-1G',
  '8X',
  '1,5G',
  '512K',
  '1e3M',
  8,
  MiB - 1,
  -1,
  Number.NaN,
  Infinity,
  null,
])('the size %j is refused, naming the field and the units', (size) => {
  expect(() => parseSize(size, 'vram')).toThrow(/^vram: expected .*8G.*512M/);
});

test.each([
  ['500ms', 500],
  ['30s', 30_000],
  ['5m', 300_000],
  ['2h', 7_200_000],
  ['1.5', 1500],
  ['0', 0],
])('the duration %j is %d ms', (text, ms) => {
  expect(parseDuration(text, '--wait')).toBe(ms);
});

test.each(['', '-1s', 'soon', '5 minutes', '1e9'])('the duration %j is refused', (text) => {
  expect(() => parseDuration(text, '--wait')).toThrow(/^--wait: expected a duration/);
});

test.each([parseSize, parseDuration])('any text gives a whole number or a clear error (%#)', (parse) => {
  const almost = fc.stringMatching(/^[ -]?\d{0,22}\.?\d{0,3} ?[kKmMgGtThs]?i?[bBs]?$/);
  const property = fc.property(fc.oneof(almost, fc.string({ unit: 'binary' })), (text) => {
    let value;
    try {
      value = parse(text, 'field');
    } catch (error) {
      return error.code === 'INVALID_OPTION' && /^field: expected \P{Cc}+$/u.test(error.message);
    }
    return Number.isSafeInteger(value) && value >= 0;
  });
  fc.assert(property, { seed: 1, numRuns: 5000 });
});

test('quantities print in the unit that suits them', () => {
  expect([0, 512 * MiB, GiB - 1, 23028 * MiB, null].map(formatBytes)).toEqual([
    '0 MiB',
    '512 MiB',
    '1 GiB',
    '22.49 GiB',
    'unknown',
  ]);
  expect([250, 4200, 59_990, 185_000, 7_800_000].map(formatDuration)).toEqual([
    '250ms',
    '4.2s',
    '1m',
    '3m 5s',
    '2h 10m',
  ]);
});
