import { expect } from 'vitest';

export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

/** An idle Linux host with one 24 GiB card. */
export const worker = (fields) => ({
  host: 'desktop',
  freeVramBytes: 24 * GiB,
  totalVramBytes: 24 * GiB,
  freeRamBytes: 32 * GiB,
  idleCpus: 8,
  arch: 'x64',
  os: 'linux',
  gpu: true,
  ...fields,
});

export const cpuWorker = (fields) => worker({ gpu: false, freeVramBytes: 0, totalVramBytes: 0, ...fields });

/** Matches the error for bad input, by a piece of its message. */
export const invalidOption = (words) =>
  expect.objectContaining({ name: 'VramkitError', code: 'INVALID_OPTION', message: expect.stringContaining(words) });
