import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { vi } from 'vitest';
import { readHistory } from '../../../dist/history/index.js';
import { host } from '../../leases/support/host.mjs';
import { vramkit } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';
import { linesOf, recordWith } from './records.mjs';

/** A simulated host with a history of its own. `remember` replaces that with records of these changes. */
export async function hostWithHistory(...description) {
  const made = await host(...description);
  const path = join(scratch(), 'history.jsonl');
  vi.stubEnv('VRAMKIT_HISTORY', path);
  return {
    ...made,
    path,
    records: () => readHistory(path).records,
    remember: (...changes) => writeFileSync(path, linesOf(changes.map(recordWith))),
  };
}

/**
 * Node's arguments for a job that takes `size` and says `allocated`. At each line of input it exits with that status,
 * and when its input ends with 0.
 */
export const jobArgs = (size, more = '') => [
  '-e',
  `${more}; require('vramkit/testing').allocate('${size}'); console.log('allocated');
  process.stdin.on('data', (status) => process.exit(Number(status)));`,
];

export const run = (flags, args, options) =>
  vramkit(['run', ...flags.split(' '), '--', process.execPath, ...args], options);

/** Leaves the holder time for several readings. Nothing shows from outside that it has taken one. */
export const sampled = () => new Promise((resolve) => setTimeout(resolve, 1500));
