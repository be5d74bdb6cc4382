// The real accounting and admission, on thousands of random hosts. A failure prints the history that led to it.
import { expect, test } from 'vitest';
import { loadCore } from './simulation/core.mjs';
import { HISTORIES, playAll } from './simulation/history.mjs';

test('no job that keeps to its size runs out, and every request that can be served is', async () => {
  const { fault, served, resizes, evictions, preemptions } = await playAll(loadCore());
  expect(fault).toBeUndefined();
  expect(served).toBeGreaterThan(5 * HISTORIES);
  expect(Math.min(resizes, evictions, preemptions)).toBeGreaterThan(100);
});
