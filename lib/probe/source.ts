import { VramkitError } from '../errors';
import { formatDuration } from '../text/quantities';
import type { Snapshot } from './types';

export interface Wanted {
  processes: boolean;
  telemetry: boolean;
  waitForCounters?: boolean;
}

/** A library or program that was no use. */
export interface Failure {
  path: string;
  /** It is not there at all, which says less than any other failure. */
  missing: boolean;
  cause: string;
  remedy: string;
}

/** What a source tried, and what came of it. */
export interface Answer {
  failures: Failure[];
  found?: {
    path: string;
    snapshot: Snapshot;
    /** Why Windows' counters gave nothing. Null if they answered, and undefined if they were not asked. */
    counterFailure?: string | null;
  };
}

/** One way to reach the driver. */
export interface Source {
  readonly name: 'nvml' | 'nvidia-smi';
  /** Keeps no process alive. `abandoned` says that nobody waits now: it then rejects, and leaves nothing queued. */
  read(wanted: Wanted, abandoned: AbortSignal): Promise<Answer>;
  /** Null when the time runs out. */
  readSync(wanted: Wanted, timeoutMs: number): Answer | null;
}

/** The failure that a user should act on. */
export function mainFailure(failures: Failure[]): Failure | undefined {
  return failures.find(({ missing }) => !missing) ?? failures[0];
}

export function probeTimeout(timeoutMs: number): VramkitError {
  return new VramkitError(
    'PROBE_TIMEOUT',
    `the NVIDIA driver did not answer within ${formatDuration(timeoutMs)}. If it stays so, look for "Xid" in the ` +
      "kernel's log: a card may need a reset.",
  );
}
