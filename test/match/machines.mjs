import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { simulateGpus } from '../../dist/testing/index.js';
import { scratch } from '../support/scratch.mjs';

/** Simulated cards that last until the test ends. */
export function machine(cards, faults) {
  const gpus = simulateGpus(cards, faults);
  onTestFinished(() => gpus.close());
  return gpus;
}

/** The environment of a host with neither NVML nor nvidia-smi. */
export function noDriver() {
  const absent = join(scratch(), 'absent');
  return { VRAMKIT_SIMULATE: undefined, VRAMKIT_NVML_PATH: absent, VRAMKIT_SMI_PATH: absent };
}

/** The environment of a host whose state folder is a file. */
export function noLedger() {
  const file = join(scratch(), 'state');
  writeFileSync(file, '');
  return { VRAMKIT_STATE_DIR: file };
}
