// The real accounting and admission, on thousands of random hosts. A failure prints the history that led to it.
// VRAMKIT_TEST_SEEDS=FIRST,COUNT plays other histories.
import { expect, test } from 'vitest';
import { HISTORIES, playAll } from './simulation/history.mjs';
import { playShuffle } from './simulation/shuffle.mjs';

const [first = 1, count = HISTORIES] = process.env.VRAMKIT_TEST_SEEDS?.split(',').map(Number) ?? [];

test('no job that keeps to its size runs out, and every request that can be served is', { timeout: 0 }, async () => {
  const { faults, excused, served, resizes, evictions, preemptions } = await playAll({ first, count });
  expect(faults).toEqual([]);
  // The manual's exceptions must stay rare.
  expect(excused.filter((fault) => /ran out/.test(fault)).length).toBeLessThanOrEqual(count / 1000);
  expect(excused.length).toBeLessThanOrEqual(count / 50);
  expect(served).toBeGreaterThan(5 * count);
  expect(Math.min(resizes, evictions, preemptions)).toBeGreaterThan(count / 20);
});

test('whatever holders do, and in whatever order, no memory is offered twice', { timeout: 0 }, async () => {
  let granted = 0;
  for (let seed = first; seed < first + count / 4; seed++) granted += await playShuffle(seed);
  expect(granted).toBeGreaterThan(2 * count);
});
