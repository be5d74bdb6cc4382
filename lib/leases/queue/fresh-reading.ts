import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { abortable } from '../../abortable';
import type { Warning } from '../../errors';
import type { Probe, Snapshot } from '../../probe/types';

/** Returns the function that takes one round's readings. It rejects once `signal` aborts, or if no driver answers. */
export function freshReadings(probe: Probe, warn: (warning: Warning) => void, signal: AbortSignal) {
  let lastMs = 0;
  return async (again: boolean): Promise<Snapshot> => {
    // Out of step with the last, in case a job frees and allocates to a beat.
    if (again && lastMs > 1) await sleep(randomInt(Math.ceil(lastMs)));
    signal.throwIfAborted();
    const startedAt = performance.now();
    // A probe of the user's own may ignore the signal.
    const snapshot = await abortable(probe.snapshot({ fresh: true, signal }), signal);
    lastMs = performance.now() - startedAt;
    if (snapshot.source === 'none') throw new Error(snapshot.warnings[0]?.message ?? 'no driver answered');
    for (const warning of snapshot.warnings ?? []) warn(warning);
    return snapshot;
  };
}
