import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { analyzeLeak } from '../../dist/leak/index.js';
import { kept } from './support/logs.mjs';
import { corpus, LEAKING, MiB, random, SOUND, sample, trace, unevenTrace } from './traces.mjs';

const slopeOf = (samples, options) => analyzeLeak(samples, options).gates.find(({ name }) => name === 'slope');

test.each([
  ['even', trace],
  ['uneven', unevenTrace],
])(
  'at most 1 in 100 of the %s traces are misjudged, inconclusive counting as wrong, and no shape stands out',
  (_, make) => {
    const wrong = Object.fromEntries(Object.keys({ ...SOUND, ...LEAKING }).map((name) => [name, []]));
    for (const { name, seed, expected, samples } of corpus(412_000_000, 300, make)) {
      if (slopeOf(samples).status !== expected) wrong[name].push(seed);
    }
    expect(Object.values(wrong).flat().length).toBeLessThanOrEqual(3 * Object.keys(wrong).length);
    for (const [name, seeds] of Object.entries(wrong))
      expect(seeds.length, `${name}: ${seeds}`).toBeLessThanOrEqual(15);
  },
);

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

test.each([
  ['at once, beside a desktop', (minute) => (minute < 19.9 ? 9000 : 1200)],
  ['over several readings', (minute) => 9000 * Math.min(1, 1.4 * (20 - minute))],
  ['well before the end', (minute) => (minute > 1 && minute < 16 ? 1800 : 1200)],
])('a flat log passes when its program exits %s', (_, shape) => {
  const draw = random(3);
  const gates = Array.from({ length: 20 }, () =>
    slopeOf(sample((minute) => shape(minute) + Math.abs(20 * draw.normal()))),
  );
  expect(new Set(gates.map(({ status }) => status))).toEqual(new Set(['pass']));
});

test.each([
  [0, 11],
  [0, 6],
  [2, 5],
  [12, 17],
])('a leak from minute %i to %i does not pass on the idle time around it, and a flat job does', (from, to) => {
  const logOf = (rate) => sample((minute) => (minute >= from && minute < to ? 4000 + rate * (minute - from) : 1200));
  expect([slopeOf(logOf(180)).status, slopeOf(logOf(0)).status]).toEqual(['inconclusive', 'pass']);
});

test('a leak that begins after a fall is not taken for an exit', () => {
  expect(slopeOf(sample((minute) => (minute < 12 ? 9000 : 180 * minute))).status).toBe('fail');
});

test('a long gap in the samples does not pass', () => {
  const samples = sample(() => 6000).filter(({ atMs }) => atMs < 300_000);
  expect(slopeOf(samples, { loadEndMs: 1_200_000 })).toMatchObject({
    status: 'inconclusive',
    message: 'no samples for 78% of the load',
  });
});

function samplesOf(name) {
  const rows = readFileSync(kept(name), 'utf8').trim().split('\n').slice(1);
  return rows
    .map((row) => row.split(', '))
    .map((cells) => ({ atMs: Date.parse(cells[0]), usedBytes: Number.parseInt(cells.at(-2), 10) * MiB }));
}

test('a job that repeats a cycle passes wherever its log is cut, and never fails however short', () => {
  const samples = samplesOf('cycles-5min.csv');
  const seen = { short: new Set(), long: new Set() };
  for (let start = 0; start < 20; start++) {
    for (let end = start + 1; end <= samples.length; end++) {
      seen[end - start < 50 ? 'short' : 'long'].add(slopeOf(samples.slice(start, end)).status);
    }
  }
  expect(seen).toEqual({ short: new Set(['inconclusive', 'pass']), long: new Set(['pass']) });
});

test.each([2, 3, 7, 20, 30])('a cycle of %d readings passes, and hides no leak', (period) => {
  const cycle = (minute) => 3000 + ((Math.round(minute * 6) % period) / period) * 4000;
  expect(slopeOf(sample(cycle)).status).toBe('pass');
  expect(slopeOf(sample((minute) => cycle(minute) + 200 * minute)).status).toBe('fail');
});

test('a job that leaves the card twice is a cycle, but a server that fills it twice is not', () => {
  const twice = (shape) => analyzeLeak(sample((minute) => (minute % 8 > 7 ? 0 : 6000 + shape(minute % 8))));
  expect(twice(() => 0).verdict).toBe('pass');
  expect(twice((minute) => 1000 * minute).verdict).toBe('fail');
});

test('a start-up that was read more often than the rest is no growth, wherever the log ends', () => {
  const samples = samplesOf('late-start.csv');
  for (let end = 1; end <= samples.length; end += 3) expect(slopeOf(samples.slice(0, end)).status).not.toBe('fail');
});

test.each([
  [5, 12],
  [10, 18],
  [17, 19],
])('two steps, at minutes %d and %d, are too few to tell', (first, second) => {
  const report = analyzeLeak(sample((minute) => 3000 + (minute > first ? 1000 : 0) + (minute > second ? 1000 : 0)));
  expect(report.verdict).toBe('inconclusive');
  expect(report.cards[0].trend.marginMiBPerMin).toBeGreaterThan(report.slopeMiBPerMin / 2);
});

test('no figure is given as exact', () => {
  expect(slopeOf(sample(() => 6000)).message).toBe('not growing (±0.1)');
});

test('a leak is measured across a night without readings', () => {
  const samples = sample((minute) => 6000 + 60 * minute, { minutes: 600 });
  const gate = slopeOf(samples.filter(({ atMs }) => atMs < 300_000 || atMs > 35_700_000));
  expect(gate).toMatchObject({ status: 'fail', value: expect.closeTo(60) });
});
