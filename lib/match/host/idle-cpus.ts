// The load average lags by a minute, is the whole host's in a container, and is always 0 on Windows. So CPU time is
// read twice, a moment apart.
import { availableParallelism, cpus } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { type CpuQuota, cpuQuotas } from './cgroup';

interface CpuReading {
  atMs: number;
  /** The host's cores, and how many of them this process may run on. */
  cores: number;
  allowedCores: number;
  /** Summed over the host's cores. */
  busyMs: number;
  idleMs: number;
  quotas: CpuQuota[];
}

const WINDOW_MS = 100;
const REUSE_MS = 1000;

const inTenths = (count: number) => Math.round(count * 10) / 10;

/** The least of what the host has idle, the cores that we may use, and what is left of each quota. */
export function idleCpusBetween(before: CpuReading, after: CpuReading): number {
  const busyMs = after.busyMs - before.busyMs;
  const idleMs = after.idleMs - before.idleMs;
  // Some sandboxes count no ticks at all.
  const hostIdle = busyMs + idleMs > 0 ? (after.cores * idleMs) / (busyMs + idleMs) : Infinity;
  const quotasLeft = after.quotas.map(({ folder, cpus, usedMs }) => {
    const earlierMs = before.quotas.find((quota) => quota.folder === folder)?.usedMs ?? usedMs;
    return cpus - Math.max(0, usedMs - earlierMs) / (after.atMs - before.atMs);
  });
  return Math.max(0, inTenths(Math.min(hostIdle, after.allowedCores, ...quotasLeft)));
}

function readCpus(): CpuReading {
  const times = cpus().map((core) => core.times);
  return {
    atMs: performance.now(),
    cores: times.length,
    allowedCores: availableParallelism(),
    busyMs: times.reduce((sum, { user, nice, sys, irq }) => sum + user + nice + sys + irq, 0),
    idleMs: times.reduce((sum, { idle }) => sum + idle, 0),
    quotas: cpuQuotas(),
  };
}

/** The CPUs that this process could use if the host were idle: the cores that it may run on, or a lower quota. */
export function totalCpus(): number {
  return inTenths(Math.min(availableParallelism(), ...cpuQuotas().map((quota) => quota.cpus)));
}

let latest: { atMs: number; idle: Promise<number> } | undefined;

/** Takes 100 ms. Calls within a second share the answer, so a worker that asks before each short job seldom waits. */
export function idleCpus(): Promise<number> {
  if (!latest || performance.now() - latest.atMs > REUSE_MS) {
    const before = readCpus();
    latest = { atMs: before.atMs, idle: sleep(WINDOW_MS).then(() => idleCpusBetween(before, readCpus())) };
  }
  return latest.idle;
}
