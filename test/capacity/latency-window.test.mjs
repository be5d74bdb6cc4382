import { expect, test } from 'vitest';
import { LatencyWindow } from '../../lib/capacity';
import { invalidOption } from '../match/fixtures.mjs';

test.each([
  [[], null],
  [[900], null],
  [[0, 0], 0],
  [[30, 10], 20],
  [[900, 9, 10], 10],
  [[100, 9, 20, 30], 25],
  [[1, 1, 1, 50, 60, 70], 50],
  [[900, 900, 900, 900, 900, 1, 2, 3], 3],
])('the median of %j is %s', (samples, medianMs) => {
  const window = new LatencyWindow();
  for (const ms of samples) window.record(ms);
  expect(window.medianMs).toBe(medianMs);
});

test.each([Number.NaN, -1, Infinity, '5', undefined])('%s is refused and not kept', (ms) => {
  const window = new LatencyWindow();
  window.record(5);
  expect(() => window.record(ms)).toThrow(invalidOption('ms: expected'));
  expect(window.medianMs).toBe(null);
});
