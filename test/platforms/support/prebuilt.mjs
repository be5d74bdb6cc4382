import { stateOf } from '../../../scripts/prebuilds/targets.mjs';
import { need } from '../../support/programs.mjs';

export function needPrebuilds(context, ...names) {
  for (const name of names) need(context, stateOf(name) === 'fresh', `needs a fresh ${name} (npm run prebuilds)`);
}

/** The value of one of the variables that CONTRIBUTING.md describes. */
export const needVariable = (context, name) => need(context, process.env[name], `needs ${name} (CONTRIBUTING.md)`);
