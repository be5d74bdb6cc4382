import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { stateFolder } from '../dist/state-folder.js';
import { simulateGpus } from '../dist/testing/index.js';

/** Runs `work` with simulated cards in the environment, and a ledger of their own on the real one's file system. */
export async function onSimulatedHost(cards, work) {
  const gpus = simulateGpus(cards);
  const ledger = mkdtempSync(join(dirname(stateFolder()), 'vramkit-bench-'));
  const history = mkdtempSync(join(tmpdir(), 'vramkit-bench-'));
  const before = { ...process.env };
  delete process.env.CUDA_VISIBLE_DEVICES;
  Object.assign(process.env, gpus.env, {
    VRAMKIT_STATE_DIR: ledger,
    VRAMKIT_HISTORY: join(history, 'history.jsonl'),
    VRAMKIT_JOBS: join(history, 'jobs'),
  });
  try {
    return await work(gpus);
  } finally {
    for (const name of Object.keys(gpus.env)) delete process.env[name];
    Object.assign(process.env, before);
    for (const folder of [ledger, history]) rmSync(folder, { recursive: true, force: true });
    gpus.close();
  }
}
