import { codeOf, messageOf, type Warning } from '../errors';
import { hostStatus, type PoolStatus } from '../leases/index';
import { probeTimeout } from '../probe/source';
import type { Probe } from '../probe/types';

/** One look at the host. That it failed is itself a thing to report. */
export interface Reading {
  /** Null if the probe failed. */
  status: PoolStatus | null;
  simulated: boolean;
  warnings: Warning[];
  durationMs: number;
  nowMs: number;
}

function within<T>(timeoutMs: number | undefined, work: Promise<T>): Promise<T> {
  if (timeoutMs === undefined) return work;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(probeTimeout(timeoutMs)), timeoutMs);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Rejects only for a wrong setting. `timeoutMs` shortens the probe's own limit. */
export async function readHost(timeoutMs?: number, probe?: Probe): Promise<Reading> {
  const startedAt = performance.now();
  const warnings: Warning[] = [];
  const warn = (warning: Warning) => warnings.push(warning);
  let status: PoolStatus | null = null;
  try {
    status = await within(timeoutMs, hostStatus({ probe, onWarning: warn, telemetry: true }));
    warnings.push(...status.warnings);
  } catch (error) {
    if (codeOf(error) === 'INVALID_OPTION') throw error;
    warn({ code: codeOf(error) ?? 'PROBE_FAILED', message: messageOf(error) });
  }
  const simulated = status?.simulated || Boolean(process.env.VRAMKIT_SIMULATE);
  return { status, simulated, warnings, durationMs: performance.now() - startedAt, nowMs: Date.now() };
}

let lastMessages: string[] = [];

/** The warnings that the reading given before did not have, so that a lasting fault is not logged at every scrape. */
export function unseenWarnings({ warnings }: Reading): Warning[] {
  const unseen = warnings.filter(({ message }) => !lastMessages.includes(message));
  lastMessages = warnings.map(({ message }) => message);
  return unseen;
}
