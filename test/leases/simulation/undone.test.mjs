// The simulation is worth only what it can find. Each rule is taken away in turn.
import { expect, test } from 'vitest';
import { playAll } from './history.mjs';
import { RULES } from './rules.mjs';

test.for(Object.keys(RULES))('it fails without the rule that %s', async (name) => {
  const [symptom, without] = RULES[name];
  const { faults } = await playAll({ without, wanted: symptom });
  expect(faults.at(-1)?.split('\n')[0]).toMatch(symptom);
});
