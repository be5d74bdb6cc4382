import fc from 'fast-check';
import { expect, test } from 'vitest';
import { analyzeLeak } from '../../dist/leak/index.js';
import { LEAKING, MiB, sample, trace } from './traces.mjs';

const gateOf = (report, name) => report.gates.find((gate) => gate.name === name);
const flat = sample(() => 6000);

test('the speech server that went from 5.7 to 22 GiB in 22 minutes', () => {
  const rate = ((22 - 5.7) * 1024) / 22;
  const report = analyzeLeak(sample((minute) => 5.7 * 1024 + rate * minute, { minutes: 22, totalMiB: 24 * 1024 }));
  expect(report.verdict).toBe('fail');
  expect(report.gates.map(({ name, status }) => `${name} ${status}`)).toEqual([
    'peak fail',
    'slope fail',
    'oom skipped',
    'recovery skipped',
  ]);
  expect(report.slopeMiBPerMin).toBeCloseTo(rate, 0);
  const [card] = report.cards;
  expect(card).toMatchObject({ baselineBytes: 5837 * MiB, peakBytes: 22_528 * MiB, finalBytes: 22_528 * MiB });
  expect(card.rSquared).toBeCloseTo(1, 5);
  expect(card.timeToFullMs / 60_000).toBeCloseTo(2048 / rate, 2);
});

test('a flat trace passes, and is never full', () => {
  expect(analyzeLeak(flat)).toMatchObject({ verdict: 'pass', slopeMiBPerMin: 0, cards: [{ timeToFullMs: null }] });
});

test.each([
  [849, 'pass'],
  [850, 'fail'],
])('a peak of %d MiB on a card of 1000: %s', (peak, status) => {
  const samples = sample((minute) => (minute === 0 ? peak : 500), { totalMiB: 1000 });
  expect(gateOf(analyzeLeak(samples), 'peak')).toMatchObject({ status, value: peak / 10, limit: 85 });
});

test('peak is skipped without the size of the card', () => {
  const report = analyzeLeak(flat.map(({ atMs, usedBytes }) => ({ atMs, usedBytes })));
  expect([report.verdict, gateOf(report, 'peak').status]).toEqual(['pass', 'skipped']);
});

test.each([
  [0, 'pass'],
  [1, 'fail'],
  [null, 'inconclusive'],
])('ooms of %s: %s', (ooms, status) => {
  const report = analyzeLeak(flat, { ooms });
  expect([report.verdict, gateOf(report, 'oom').status]).toEqual([status, status]);
});

test.each([
  [5000, 5999, 'pass'],
  [5000, 6000, 'fail'],
  [0, 200, 'pass'],
  [0, 300, 'fail'],
])('with a limit of its own, recovery from a baseline of %d to %d MiB: %s', (baseline, final, status) => {
  const samples = sample((minute) => (minute === 0 ? baseline : minute > 19 ? final : 7000));
  const report = analyzeLeak(samples, { loadEndMs: 19 * 60_000, maxRecoveryPercent: 20 });
  expect(gateOf(report, 'recovery').status).toBe(status);
});

test.each([
  ['a cache that stays', 'pass', 3000, (minute) => 1000 * Math.min(minute, 3)],
  ['a cache that is let go', 'pass', 3000, (minute) => (minute > 0 && minute <= 19 ? 3000 : 0)],
  ['bursts', 'pass', 0, (minute) => (minute <= 19 && Math.round(minute * 6) % 4 > 1 ? 3000 : 0)],
  ['a cache, and more during the rest', 'fail', 3000, (minute) => (minute > 19 ? 4500 : minute > 0 ? 3000 : 0)],
  ['growth within the limit of the slope', 'fail', 0, (minute) => 40 * minute],
  ['a leak', 'fail', null, (minute) => 100 * minute],
  ['growth too near the limit to tell', 'inconclusive', null, (minute) => 50 * minute],
])('by default, recovery after %s: %s', (_, status, cacheMiB, shape) => {
  const report = analyzeLeak(
    sample((minute) => 2000 + shape(minute)),
    { loadEndMs: 19 * 60_000 },
  );
  const [{ baselineBytes, cacheBytes }] = report.cards;
  expect([gateOf(report, 'recovery').status, baselineBytes]).toEqual([status, 2000 * MiB]);
  expect(cacheBytes && cacheBytes / MiB).toEqual(cacheMiB && expect.closeTo(cacheMiB, -2));
});

test('recovery needs a sample after the load', () => {
  expect(gateOf(analyzeLeak(flat, { loadEndMs: 1_200_000 }), 'recovery').status).toBe('inconclusive');
});

test.each([
  ['no samples', []],
  ['one sample', flat.slice(0, 1)],
  ['seven after the warm-up', flat.slice(0, 10)],
  ['one moment many times', flat.map((one) => ({ ...one, atMs: 5 }))],
  ['unknown figures', flat.map((one) => ({ ...one, usedBytes: null }))],
])('%s: inconclusive', (_, samples) => {
  expect(analyzeLeak(samples)).toMatchObject({ verdict: 'inconclusive', slopeMiBPerMin: null });
});

test('a failed gate outweighs missing evidence', () => {
  expect(analyzeLeak([], { ooms: 1 }).verdict).toBe('fail');
});

test('a card that empties and fills again was restarted', () => {
  const report = analyzeLeak(sample((minute) => (minute > 9 && minute < 10 ? 2 : 6000)));
  expect(report).toMatchObject({ verdict: 'inconclusive', doubts: [expect.stringContaining('a restart')] });
});

test("neither the samples' order nor their clock matters, and they are left as they were", () => {
  const samples = trace(LEAKING.stairs, 7);
  const moved = samples.map((one) => Object.freeze({ ...one, atMs: one.atMs + 1.7e12 })).reverse();
  const report = analyzeLeak(Object.freeze(moved), { loadEndMs: 1.7e12 + 1_100_000 });
  expect(report).toEqual(analyzeLeak(samples, { loadEndMs: 1_100_000 }));
});

test('any samples give a report that survives JSON', () => {
  const usedBytes = fc.oneof(
    fc.constantFrom(0, MiB, 6000 * MiB),
    fc.nat(80_000).map((mib) => mib * MiB),
  );
  const one = fc.record({ atMs: fc.nat(200).map((at) => at * 5000), usedBytes, totalBytes: fc.constant(2 ** 37) });
  const property = fc.property(fc.array(one, { maxLength: 200, size: 'max' }), (samples) => {
    JSON.stringify(analyzeLeak(samples), (key, value) => {
      if (typeof value === 'number') expect(Number.isFinite(value), key).toBe(true);
      return value;
    });
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test.each([
  ['samples: expected an array', () => analyzeLeak()],
  ['samples[0].usedBytes', () => analyzeLeak([{ atMs: 0, usedBytes: Number.NaN }])],
  ['samples[0].atMs', () => analyzeLeak([{ usedBytes: 1 }])],
  ['Did you mean "warmupMs"', () => analyzeLeak(flat, { warmup: 1 })],
  ['options.maxSlopeMiBPerMin', () => analyzeLeak(flat, { maxSlopeMiBPerMin: 0 })],
  ["on the samples' clock", () => analyzeLeak([{ atMs: 1.7e12, usedBytes: 1 }], { loadEndMs: 1_200_000 })],
])('refuses bad input: %s', (words, call) => {
  expect(call).toThrow(expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining(words) }));
});
