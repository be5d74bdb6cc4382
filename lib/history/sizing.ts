// The rules that choose a job's size from its earlier runs. Pure.
import { MiB } from '../text/quantities';
import type { JobRecord } from './record';

/** A size is learnt from the runs since the tenth newest that was measured to its end. */
const COMPLETE_RUNS = 10;
const MOST_RUNS = 500;
const LEAST_HEADROOM_BYTES = 256 * MiB;

export type Run = Pick<JobRecord, 'vramBytes' | 'limited' | 'peakBytes' | 'peakSource' | 'wantedBytes' | 'outcome'>;

export interface LearntSize {
  vramBytes: number;
  /** The most that any of the runs held, or asked its limit for. */
  seenBytes: number;
  /** How many runs had a peak. */
  runs: number;
  /** `peak`: that and the headroom. `limit`: a limit that the job succeeded within, which is less. `retry`: the try before. */
  basis: 'peak' | 'limit' | 'retry';
}

const wholeMiB = (bytes: number) => Math.ceil(bytes / MiB) * MiB;

const withHeadroom = (bytes: number) => wholeMiB(bytes + Math.max(bytes / 10, LEAST_HEADROOM_BYTES));

/**
 * Whether a run shows all that the job needs, and so may lower its size. One that stopped early may have had more to
 * take, and a share of the card's growth may have been credited to a neighbour.
 */
function isComplete({ outcome, peakBytes, peakSource, vramBytes }: Run): boolean {
  return outcome === 'succeeded' && peakBytes !== null && (peakSource !== 'estimate' || vramBytes === 0);
}

/** Takes runs, newest first and from one list after another, until older ones could not matter. */
export function takeRecent<R extends Run>(...newestFirst: Iterable<R>[]): { runs: R[]; enough: boolean } {
  const runs: R[] = [];
  let complete = 0;
  for (const list of newestFirst) {
    for (const run of list) {
      runs.push(run);
      if (isComplete(run)) complete++;
      if (complete === COMPLETE_RUNS || runs.length === MOST_RUNS) return { runs, enough: true };
    }
  }
  return { runs, enough: false };
}

/** A job may try an allocation and do without it, so a refusal counts only where the job then failed. */
function seenIn({ peakBytes, wantedBytes, outcome }: Run): number {
  return Math.max(peakBytes ?? 0, (outcome === 'out-of-reservation' && wantedBytes) || 0);
}

function sizeFrom(run: Run): Pick<LearntSize, 'vramBytes' | 'basis'> {
  const vramBytes = withHeadroom(seenIn(run));
  // A job that fills whatever limit it has would otherwise grow by the headroom with every run.
  const fitted = run.limited && run.outcome !== 'out-of-reservation' && seenIn(run) <= run.vramBytes;
  return fitted && run.vramBytes < vramBytes
    ? { vramBytes: run.vramBytes, basis: 'limit' }
    : { vramBytes, basis: 'peak' };
}

/** Null until one run has been measured to its end. */
export function learnSize(newestFirst: Iterable<Run>): LearntSize | null {
  const measured = takeRecent(newestFirst).runs.filter((run) => seenIn(run) > 0);
  if (!measured.some(isComplete)) return null;
  const largest = measured.map(sizeFrom).reduce((a, b) => (b.vramBytes > a.vramBytes ? b : a));
  return { ...largest, seenBytes: Math.max(...measured.map(seenIn)), runs: measured.length };
}

/**
 * The size for another try of a run that ran out of its reservation. A job that grows in small steps is refused long
 * before it shows what it needs, so it gets twice its peak, which is at least what it held when it was refused.
 */
export function retrySize(run: Run): LearntSize {
  const vramBytes = Math.max(
    wholeMiB(2 * (run.peakBytes ?? 0)),
    wholeMiB(1.5 * run.vramBytes),
    withHeadroom(seenIn(run)),
  );
  return { vramBytes, seenBytes: Math.max(run.vramBytes, seenIn(run)), runs: 1, basis: 'retry' };
}
