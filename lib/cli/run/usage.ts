// Follows how much memory a job uses.
import { setTimeout as sleep } from 'node:timers/promises';
import { sum } from '../../leases/accounting';
import type { OpenPool } from '../../leases/open-pool';
import type { Lease } from '../../leases/types';
import { unitsOf } from '../../leases/units';
import { snapshot } from '../../probe/index';
import { inspector, lineage } from '../../probe/process-tree';

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 250;
/** A reading may take up no more than this share of the time. nvidia-smi is slow. */
const DUTY = 0.1;

/** On whichever of its devices it uses most. */
export interface Usage {
  bytes: number;
  /** A share of the card's growth, because the driver does not say which process has it. */
  estimated: boolean;
}

async function measure(pool: OpenPool, lease: Lease, pid: number, signal: AbortSignal): Promise<Usage | null> {
  const inspect = inspector();
  const perDevice = unitsOf(await snapshot({ signal }))
    .filter(({ device }) => lease.devices.some(({ uuid, index }) => uuid === device.uuid && index === device.index))
    .map(({ device }) =>
      (device.processes ?? []).filter((listed) => lineage(listed.pid, inspect).some((member) => member.pid === pid)),
    )
    .map((processes) => sum(processes, ({ usedBytes }) => usedBytes ?? 0));
  if (perDevice.some((bytes) => bytes > 0)) return { bytes: Math.max(...perDevice), estimated: false };

  const shares = (await pool.status(signal)).leases.find(({ id }) => id === lease.id)?.devices ?? [];
  const bytes = Math.max(0, ...shares.map(({ usedBytes }) => usedBytes ?? 0));
  return bytes > 0 ? { bytes, estimated: shares.some(({ estimated }) => estimated) } : null;
}

/** Yields the usage of `pid`'s tree, or a reading's error, until `signal` aborts. */
export async function* followUsage(
  pool: OpenPool,
  lease: Lease,
  pid: number,
  signal: AbortSignal,
): AsyncGenerator<Usage | Error> {
  for (let pauseMs = FIRST_PAUSE_MS; ; ) {
    await sleep(pauseMs, undefined, { signal }).catch(() => {});
    if (signal.aborted) return;
    const startedAt = performance.now();
    const usage = await measure(pool, lease, pid, signal).catch((error: Error) => error);
    if (signal.aborted) return;
    pauseMs = Math.max(Math.min(2 * pauseMs, LONGEST_PAUSE_MS), Math.min((performance.now() - startedAt) / DUTY, 2000));
    if (usage) yield usage;
  }
}
