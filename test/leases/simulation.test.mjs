// The real accounting and admission, on thousands of random hosts. A failure prints the history that led to it.
import { expect, test } from 'vitest';
import { loadCore } from './simulation/core.mjs';
import { FIXES } from './simulation/fixes.mjs';
import { playHistory } from './simulation/history.mjs';

const HISTORIES = 2000;

/** Resolves with the first fault that `wanted` matches, or else with how many requests were served. */
async function play(core, wanted = /./) {
  let served = 0;
  for (let seed = 1; seed <= HISTORIES; seed++) {
    const outcome = await playHistory(core, seed).catch((error) => error);
    if (typeof outcome === 'number') served += outcome;
    else if (wanted.test(outcome.message)) return { fault: [outcome.stack, ...outcome.log].join('\n') };
  }
  return { served };
}

test('no job that keeps to its size runs out, and every request that can be served is', async () => {
  const { fault, served } = await play(loadCore());
  expect(fault).toBeUndefined();
  expect(served).toBeGreaterThan(5 * HISTORIES);
});

test.for(Object.keys(FIXES))('it fails without the rule that %s', async (name) => {
  const [symptom, ...undo] = FIXES[name];
  expect((await play(loadCore(undo), symptom)).fault).toMatch(symptom);
});
