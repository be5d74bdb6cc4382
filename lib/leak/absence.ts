// A process that ends or restarts shows as a card that is all but empty. To the floor of a trace, that would look like
// memory given back.
import { MiB } from '../text/quantities';
import { quantile } from './slope/line';
import type { Trace } from './trace';

/** A card counts as empty below this share of what is held when the process runs. */
const EMPTY = 1 / 8;
/** A process on a card holds more than this for its context alone, so a dip that stays above it is no restart. */
const CONTEXT_BYTES = 256 * MiB;
/** An idle card shows a few MiB in use, and any process on it takes more than this. */
export const IDLE_BYTES = 32 * MiB;

/** Whether a card that had a process on it at one reading has none at another. */
export function hasEmptied(fromBytes: number, toBytes: number): boolean {
  return fromBytes >= CONTEXT_BYTES && toBytes < Math.min(CONTEXT_BYTES, EMPTY * fromBytes);
}

/** The time from the first reading that shows a process to the last. For a card that never had one, the whole trace. */
export function occupiedMs(trace: Trace): number {
  const peakBytes = trace.peakBytes ?? 0;
  const isOccupied = (bytes: number) => !hasEmptied(peakBytes, bytes);
  return trace.slice(trace.usedBytes.findIndex(isOccupied), trace.usedBytes.findLastIndex(isOccupied) + 1).spanMs;
}

/** Without the empty stretches at either end, if the process has gone by the end and ran without a break until then. */
export function whilePresent(trace: Trace): Trace {
  const least = EMPTY * (trace.peakBytes ?? 0);
  const present = (bytes: number) => bytes >= least;
  const end = trace.usedBytes.findLastIndex(present) + 1;
  const stretch = trace.slice(trace.usedBytes.findIndex(present), end);
  const ended = end < trace.length && stretch.length >= trace.length / 5;
  return ended && stretch.usedBytes.every(present) ? stretch : trace;
}

/**
 * The readings from while a program ran, if the trace ends with its exit. The card need not be empty then, since a desktop
 * or another program may be on it. An exit is a fall to a level that the trace then keeps, after the trace's only
 * stretch above that level, or after one that lasts for half of the trace. Null if the trace does not end so.
 */
export function beforeExit(trace: Trace): Trace | null {
  const { usedBytes } = trace;
  const lastBytes = usedBytes.at(-1) ?? 0;
  const isRunning = (bytes: number) => bytes >= lastBytes + CONTEXT_BYTES;
  const end = usedBytes.findLastIndex(isRunning) + 1;
  const start = usedBytes.subarray(0, end).findLastIndex((bytes) => !isRunning(bytes)) + 1;
  const run = trace.slice(start, end);
  const risesAgain = usedBytes.subarray(end).some((bytes) => bytes < lastBytes - CONTEXT_BYTES / 2);
  const isOneOfSeveral = usedBytes.subarray(0, start).some(isRunning) && run.spanMs < trace.spanMs / 2;
  if (end === 0 || risesAgain || isOneOfSeveral) return null;
  // A program can take several readings to give its memory back, so we end at the last one that is at its usual level.
  const usualBytes = quantile(run.usedBytes.subarray(run.length / 4, (3 * run.length) / 4 + 1), 0);
  return run.slice(0, run.usedBytes.findLastIndex((bytes) => bytes >= usualBytes) + 1);
}

/** The moments at which a card emptied and later filled again. If that happens often, it is the load's own rhythm. */
export function restartsIn({ atMs, usedBytes: levels }: Trace): number[] {
  const firstBytes = levels[0] ?? 0;
  if (levels.every((level) => level >= Math.min(CONTEXT_BYTES, EMPTY * firstBytes))) return [];
  const threshold = Math.min(CONTEXT_BYTES, EMPTY * Math.min(quantile(levels, 0.2), firstBytes));
  const gaps: { atMs: number; length: number; fromBytes: number }[] = [];
  let last = 0;
  levels.forEach((level, index) => {
    if (level < threshold) return;
    if (index - last > 1)
      gaps.push({ atMs: atMs[last] as number, length: index - last - 1, fromBytes: levels[last] as number });
    last = index;
  });
  // Twice is a rhythm too, unless memory was at a height each time, as when it runs out.
  const crashes = () => gaps.every(({ fromBytes }) => fromBytes > 1.1 * quantile(levels, 0.7));
  if (gaps.length > 2 || (gaps.length === 2 && !crashes())) return [];
  // One empty reading alone is taken for a glitch.
  return gaps.filter(({ length }) => length > 1).map(({ atMs }) => atMs);
}
