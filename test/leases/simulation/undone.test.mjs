// The simulation is worth only what it can find. Each rule is taken away in turn.
import { expect, test } from 'vitest';
import { newTally, playHistory } from './history.mjs';
import { dice, Machine } from './machine.mjs';
import { RULES } from './rules.mjs';

const MOST_SEEDS = 20_000;

/** The first fault with this symptom, in a history that is sound when no rule is missing. */
async function firstFault(symptom, without, isWorthPlaying = () => true) {
  const faultIn = (seed, missing) => playHistory(seed, newTally(), missing).catch(({ message }) => message);
  for (let seed = 1; seed <= MOST_SEEDS; seed++) {
    const fault = isWorthPlaying(new Machine(dice(seed))) && (await faultIn(seed, without));
    if (fault && symptom.test(fault) && !(await faultIn(seed))) return fault;
  }
}

test.for(Object.keys(RULES))('it fails without the rule that %s', async (name) => {
  const [symptom] = RULES[name];
  expect(await firstFault(...RULES[name])).toMatch(symptom);
});
