import { createRequire } from 'node:module';
import { onTestFinished } from 'vitest';

/** Loads the package by its public names. */
export const load = createRequire(import.meta.url);

/** Simulated cards until the test ends. `env` puts a child on them, under no lease. */
export function cards(description) {
  const gpus = load('vramkit/testing').simulateGpus(description);
  onTestFinished(() => gpus.close());
  const unset = { CUDA_VISIBLE_DEVICES: undefined, VRAMKIT_LEASE: undefined, NODE_EXTRA_CA_CERTS: undefined };
  return { ...gpus, env: { ...gpus.env, ...unset } };
}
