import fc from 'fast-check';
import { expect, test } from 'vitest';
import { learnSize, retrySize } from '../../lib/history/sizing';
import { GiB, MiB, recordWith } from './support/records.mjs';

const run = (peak, changes) => recordWith({ peakBytes: peak && peak * MiB, ...changes });
const failed = (peak, changes) => run(peak, { outcome: 'failed', ...changes });
const limited = (peak, limit, changes) => run(peak, { limited: true, vramBytes: limit * MiB, ...changes });
const estimated = (peak, vramBytes) => run(peak, { peakSource: 'estimate', vramBytes });
const refused = { outcome: 'out-of-reservation', wantedBytes: 6000 * MiB };
const times = (count, one) => Array(count).fill(one);

test.for([
  ['no run', [], null],
  ['10% more', [run(5000)], 5500],
  ['at least 256 MiB more', [run(1000)], 1256],
  ['the largest peak', [run(3000), run(5000), run(4000)], 5500],
  ['a peak nine runs ago', [...times(9, run(3000)), run(5000)], 5500],
  ['no peak ten runs ago', [...times(10, run(3000)), run(5000)], 3300],
  ['a failure raises', [failed(5000), run(3000)], 5500],
  ['failures push out no peak', [...times(50, failed(10)), run(5000)], 5500],
  ['nor do runs cut short', [...times(50, run(10, { outcome: 'interrupted' })), run(5000)], 5500],
  ['nor do runs with no peak', [...times(50, run(null)), run(5000)], 5500],
  ['failures alone are no size', [failed(500)], null],
  ['no peak is no size', [run(null)], null],
  ['an estimate made alone on a card', [estimated(5000, 0)], 5500],
  ['estimates beside others lower nothing', [...times(20, estimated(100, GiB)), run(5000)], 5500],
  ['a limit that was filled', [limited(4000, 4000)], 4000],
  ['a limit with room to spare', [limited(3000, 8000)], 3300],
  ['a refusal that the job did without', [limited(3900, 4000, { wantedBytes: 90 * GiB })], 4000],
  ['a refusal that ended the job', [limited(3000, 4000, refused), run(3000)], 6600],
  ['a first allocation that was refused', [limited(null, 4000, refused), run(3000)], 6600],
  [
    'a last try with a whole card',
    [run(5000, { vramBytes: 80 * GiB, attempts: 3 }), limited(3000, 4000, { ...refused, wantedBytes: 4100 * MiB })],
    5500,
  ],
  ['a limit that did not hold', [limited(5000, 4000)], 5500],
])('%s', ([, newestFirst, expected]) => {
  expect(learnSize(newestFirst)?.vramBytes ?? null).toBe(expected && expected * MiB);
});

test('a job that fills any limit keeps its size', () => {
  const runs = [run(4000)];
  for (let count = 0; count < 40; count++) {
    const size = learnSize(runs).vramBytes / MiB;
    runs.unshift(limited(size - 8, size));
  }
  expect(learnSize(runs)).toMatchObject({ vramBytes: 4400 * MiB, basis: 'limit' });
});

const runs = (outcomes) =>
  fc
    .record({
      peakBytes: fc.option(fc.integer({ min: 1, max: 80 * GiB })),
      wantedBytes: fc.option(fc.integer({ min: 1, max: 80 * GiB })),
      vramBytes: fc.integer({ min: 0, max: 80 }).map((size) => size * GiB),
      limited: fc.boolean(),
      outcome: fc.constantFrom(...outcomes),
    })
    .map(recordWith);
const UNFINISHED = ['failed', 'interrupted', 'out-of-reservation'];

test('a size covers every recent peak, and an unfinished run never lowers it', () => {
  const property = fc.property(fc.array(runs(['succeeded', ...UNFINISHED])), runs(UNFINISHED), (earlier, last) => {
    const sizeOf = (list) => learnSize(list)?.vramBytes ?? Infinity;
    expect(sizeOf([last, ...earlier])).toBeGreaterThanOrEqual(sizeOf(earlier));
    for (const { peakBytes } of earlier.slice(0, 10)) expect(sizeOf(earlier)).toBeGreaterThanOrEqual(peakBytes ?? 0);
  });
  fc.assert(property, { numRuns: 500 });
});

test.for([
  [limited(3900, 4000, { ...refused, wantedBytes: 4100 * MiB }), 7800],
  [limited(2500, 4000, { ...refused, wantedBytes: 4100 * MiB }), 6000],
  [limited(null, 4000, refused), 6600],
  [run(5000, { ...refused, vramBytes: 1000 * MiB }), 10_000],
  [limited(100, 4000, refused), 6600],
  [run(9000, { vramBytes: 4000 * MiB, outcome: 'out-of-reservation' }), 18_000],
])(
  'a retry gets twice the peak, half as much again, or what was asked for and the headroom (%#)',
  ([record, expected]) => {
    expect(retrySize(record).vramBytes).toBe(expected * MiB);
  },
);
