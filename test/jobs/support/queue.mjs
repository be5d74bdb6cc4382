// A simulated host on which the user has a folder of jobs, and the commands that work on it.
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { JobControl } from '../../../dist/jobs/index.js';
import { hostWithHistory } from '../../history/support/host.mjs';
import { vramkit } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

export const cli = (...args) => vramkit(args).ended;

export async function hostWithJobs(...description) {
  const made = await hostWithHistory(...description);
  const folder = join(scratch(), 'jobs');
  vi.stubEnv('VRAMKIT_JOBS', folder);
  const control = new JobControl();
  onTestFinished(() => control.cancel(control.unfinished()));
  return {
    ...made,
    folder,
    /** The stored record, which has more than `jobs --json`. */
    stored: (id) => control.reader.find(id),
    becomes: (id, fields) => expect.poll(() => control.reader.find(id)).toMatchObject(fields),
    jobs: async (...flags) => JSON.parse((await cli('jobs', '--json', ...flags)).stdout),
  };
}

/** Resolves with the job's id. */
export async function detached(flags, command, options) {
  const { status, stdout, stderr } = await vramkit(['run', '--detach', ...flags, '--', ...command], options).ended;
  expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: expect.stringMatching(/^[0-9a-z]{8}\n$/) });
  return stdout.trim();
}
