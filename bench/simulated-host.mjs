import { simulateGpus } from '../dist/testing/index.js';

/** Runs `work` with simulated cards, and a ledger of their own, in the environment. */
export async function onSimulatedHost(cards, work) {
  const gpus = simulateGpus(cards);
  const before = { ...process.env };
  delete process.env.CUDA_VISIBLE_DEVICES;
  Object.assign(process.env, gpus.env);
  try {
    return await work(gpus);
  } finally {
    for (const name of Object.keys(gpus.env)) delete process.env[name];
    Object.assign(process.env, before);
    gpus.close();
  }
}
