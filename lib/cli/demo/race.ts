// Runs the same jobs, as real processes on the simulated cards of the environment, under one way of placing them.
import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuPool } from '../../pool';
import { snapshot } from '../../probe/index';
import { startCommand } from '../../start-command';

const OUT_OF_MEMORY_STATUS = 3;
const SPAWN_OPTIONS = { stdio: ['ignore', 'ignore', 'inherit'] } satisfies SpawnOptions;

interface Workload {
  sizesBytes: number[];
  /** From a job's start until it allocates. */
  startMs: number;
  workMs: number;
}

/** Starts Node with these arguments somewhere that seems to have room. */
export type Placer = (bytes: number, args: string[]) => Promise<ChildProcess>;

/** What most tools do: wait until the freest card has enough free, and go there. */
export const freestCard: Placer = async (bytes, args) => {
  for (; ; await sleep(100)) {
    const { devices } = await snapshot({ processes: false });
    const [freest] = devices.toSorted((a, b) => (b.memory?.freeBytes ?? 0) - (a.memory?.freeBytes ?? 0));
    if (!freest?.uuid || (freest.memory?.freeBytes ?? 0) < bytes) continue;
    return startCommand(process.execPath, args, {
      ...SPAWN_OPTIONS,
      env: { ...process.env, CUDA_VISIBLE_DEVICES: freest.uuid },
    });
  }
};

export async function underLeases(): Promise<Placer> {
  const pool = await GpuPool.create({ scope: 'host' });
  return (bytes, args) => pool.spawn({ vram: bytes }, process.execPath, args, SPAWN_OPTIONS);
}

/** Jobs arrive `gapMs` apart. `onEnd` hears of each as it ends. */
export async function race(
  { sizesBytes, startMs, workMs }: Workload,
  gapMs: number,
  place: Placer,
  onEnd?: (lost: boolean) => void,
): Promise<{ lost: number; elapsedMs: number }> {
  const startedAt = performance.now();
  const outcomes = await Promise.all(
    sizesBytes.map(async (bytes, index) => {
      await sleep(index * gapMs);
      const job = await place(bytes, [join(__dirname, 'job.js'), ...[bytes, startMs, workMs].map(String)]);
      const [status, signal] = await once(job, 'exit');
      if (status !== 0 && status !== OUT_OF_MEMORY_STATUS) throw new Error(`a job ended with ${signal ?? status}`);
      onEnd?.(status !== 0);
      return status !== 0;
    }),
  );
  return { lost: outcomes.filter(Boolean).length, elapsedMs: performance.now() - startedAt };
}
