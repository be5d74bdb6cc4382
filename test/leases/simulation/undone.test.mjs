// The simulation is worth only what it can find. Each rule is taken out of the built code in turn.
import { expect, test } from 'vitest';
import { loadCore } from './core.mjs';
import { FIXES } from './fixes.mjs';
import { playAll } from './history.mjs';

test.for(Object.keys(FIXES))('it fails without the rule that %s', async (name) => {
  const [symptom, ...undo] = FIXES[name];
  expect((await playAll(loadCore(undo), symptom)).fault).toMatch(symptom);
});
