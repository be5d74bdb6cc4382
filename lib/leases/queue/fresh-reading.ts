import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../../abortable';
import type { Warning } from '../../errors';
import type { Probe, Snapshot } from '../../probe/types';

/**
 * Returns a function that reads the driver for one round. That function rejects if `signal` aborts or no driver
 * answers.
 */
export function freshReadings(probe: Probe, warn: (warning: Warning) => void, signal: AbortSignal) {
  let lastMs = 0;
  return async (again: boolean): Promise<Snapshot> => {
    // Wait a random time before repeating a reading, so that a job which frees memory at regular intervals cannot spoil
    // both.
    if (again && lastMs > 1) await sleep(randomInt(Math.ceil(lastMs)));
    signal.throwIfAborted();
    const startedAt = performance.now();
    // A probe that the user supplied may ignore the signal.
    const snapshot = await abortable(probe.snapshot({ fresh: true, signal }), signal);
    lastMs = performance.now() - startedAt;
    if (snapshot.source === 'none') throw new Error(snapshot.warnings[0]?.message ?? 'no driver answered');
    for (const warning of snapshot.warnings ?? []) warn(warning);
    return snapshot;
  };
}
