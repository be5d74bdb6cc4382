import { expect, test } from 'vitest';
import { analyzeLeak } from '../../dist/leak/index.js';
import { corpus, LEAKING, MiB, random, SOUND, sample } from './traces.mjs';

const slopeOf = (samples, options) => analyzeLeak(samples, options).gates.find(({ name }) => name === 'slope');

test('at most 2% of the seeded traces of each shape are misjudged, inconclusive counting as wrong', () => {
  const wrong = Object.fromEntries(Object.keys({ ...SOUND, ...LEAKING }).map((name) => [name, []]));
  for (const { name, seed, expected, samples } of corpus(412_000_000, 300)) {
    if (slopeOf(samples).status !== expected) wrong[name].push(seed);
  }
  for (const [name, seeds] of Object.entries(wrong)) expect(seeds.length, `${name}: ${seeds}`).toBeLessThanOrEqual(6);
});

test.each([
  ['flat', 'pass', 0, () => 0],
  ['a cache that fills', 'pass', 0, (minute) => 500 * Math.min(minute, 8)],
  ['one early step', 'pass', 0, (minute) => (minute > 4 ? 3000 : 0)],
  ['a sawtooth that ends on a tooth', 'pass', 0, (minute) => 600 * ((Math.round(minute * 6) % 21) / 6)],
  ['a rise within the limit', 'pass', 30, (minute) => 30 * minute],
  ['a steady rise', 'fail', 120, (minute) => 120 * minute],
  ['stairs', 'fail', 100, (minute) => 300 * Math.floor(minute / 3)],
  ['a rise under bursts', 'fail', 90, (minute) => 90 * minute + (minute % 2 < 0.5 ? 4000 : 0)],
  ['a rise that starts late', 'fail', 90, (minute) => 90 * Math.max(0, minute - 14)],
])('%s: %s at %d MiB a minute', (_, status, slope, shape) => {
  const samples = sample((minute) => 6000 + shape(minute));
  const { slopeMiBPerMin, cards } = analyzeLeak(samples);
  expect(slopeOf(samples).status).toBe(status);
  expect(Math.abs(slopeMiBPerMin - slope)).toBeLessThan(1 + cards[0].trend.marginMiBPerMin);
});

test('a slope right at the limit is inconclusive about nine times in ten, as a 90% interval implies', () => {
  const draw = random(1);
  const gates = Array.from({ length: 200 }, () => slopeOf(sample((minute) => 6000 + 50 * minute + 60 * draw.normal())));
  const unsure = gates.filter(({ status }) => status === 'inconclusive');
  expect(unsure.length).toBeGreaterThan(165);
  expect(unsure[0].message).toContain('too near the limit');
});

test('the limit, the warm-up and the end of the load are obeyed', () => {
  const rise = sample((minute) => 6000 + 120 * Math.min(minute, 10));
  expect(slopeOf(rise).status).toBe('pass');
  expect(slopeOf(rise, { loadEndMs: 600_000 }).status).toBe('fail');
  expect(slopeOf(rise, { loadEndMs: 600_000, maxSlopeMiBPerMin: 150 }).status).toBe('pass');
  expect(slopeOf(rise, { warmupMs: 19.5 * 60_000 }).message).toContain('only 4 samples');
});

test('one stray reading hides no leak and makes none', () => {
  const stray = (shape, mib) => sample(shape).map((one, at) => (at === 110 ? { ...one, usedBytes: mib * MiB } : one));
  expect(slopeOf(stray((minute) => 6000 + 100 * minute, 0)).status).toBe('fail');
  expect(slopeOf(stray(() => 6000, 0)).status).toBe('pass');
  expect(slopeOf(stray(() => 6000, 30_000)).status).toBe('pass');
});

test.each([
  ['pass', () => 0],
  ['fail', (minute) => 100 * minute],
  ['fail', (minute) => 100 * Math.max(0, minute - 8)],
])('a server that is idle at only a few readings: %s', (status, shape) => {
  const draw = random(2);
  const busy = (minute) => 6000 + shape(minute) + (draw.next() < 0.03 ? 0 : 800) + 15 * draw.normal();
  const right = Array.from({ length: 200 }, () => slopeOf(sample(busy))).filter((gate) => gate.status === status);
  expect(right.length).toBeGreaterThanOrEqual(196);
});

test('a leak that ends with its process still fails', () => {
  expect(slopeOf(sample((minute) => (minute < 15 ? 6000 + 300 * minute : 3))).status).toBe('fail');
});

test('a leak that a late restart resets does not pass', () => {
  expect(slopeOf(sample((minute) => 6000 + 300 * (minute < 18 ? minute : 0))).status).toBe('inconclusive');
});

test('a long gap in the samples does not pass', () => {
  const samples = sample(() => 6000).filter(({ atMs }) => atMs < 300_000);
  expect(slopeOf(samples, { loadEndMs: 1_200_000 })).toMatchObject({
    status: 'inconclusive',
    message: 'no samples for 78% of the load',
  });
});
