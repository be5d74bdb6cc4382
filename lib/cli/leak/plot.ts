// What both charts draw: the readings in columns, the range to show, and the phases.
import { paceAround, type Trace } from '../../leak/trace';
import type { CardReport, LeakReport } from '../../leak/types';
import { MiB } from '../../text/quantities';

interface Phase {
  name: 'warm-up' | 'load' | 'cool-down';
  fromMs: number;
  toMs: number;
}

/** A time without readings is a gap when it is this many times the usual one. */
const GAP = 5;

interface Mark {
  atMs: number;
  usedBytes: number;
  /** Which of the chart's equal stretches of time it lies in. */
  column: number;
}

/**
 * The stretches between gaps, each as the lowest and the highest reading of every column, in order: no spike is lost.
 */
export function stretchesOf({ atMs, usedBytes }: Trace, durationMs: number, count: number): Mark[][] {
  const widthMs = (durationMs || 1) / count;
  const columnOf = (index: number) => Math.min(count - 1, Math.floor((atMs[index] as number) / widthMs));
  const stretches: Mark[][] = [];
  for (let start = 0, end = 0; start < atMs.length; start = end) {
    const column = columnOf(start);
    while (end < atMs.length && columnOf(end) === column) end++;
    const levels = usedBytes.subarray(start, end);
    const extremes = [Math.min, Math.max].map((pick) => start + levels.indexOf(levels.reduce((a, b) => pick(a, b))));
    const silenceMs = (atMs[start] as number) - (atMs[start - 1] ?? -Infinity);
    if (silenceMs > Math.max(widthMs, GAP * paceAround(atMs, start))) stretches.push([]);
    for (const index of extremes.sort((a, b) => a - b)) {
      stretches.at(-1)?.push({ atMs: atMs[index] as number, usedBytes: usedBytes[index] as number, column });
    }
  }
  return stretches;
}

/** At least as tall as the growth that the limit allows over the run, so that noise does not look like a leak. */
export function rangeOf(trace: Trace, card: CardReport, durationMs: number): [low: number, high: number] {
  const high = trace.peakBytes ?? 0;
  const low = trace.usedBytes.reduce((least, bytes) => Math.min(least, bytes), high);
  const limit = card.gates.find(({ name }) => name === 'slope')?.limit ?? 0;
  const allowed = Math.min((limit * MiB * durationMs) / 60_000, (card.totalBytes ?? Infinity) - low);
  return [low, Math.max(high, low + Math.max(16 * MiB, allowed))];
}

export function phasesOf(trace: Trace, { warmupMs, loadEndMs, durationMs }: LeakReport): Phase[] {
  const endMs = loadEndMs ?? durationMs;
  const warmMs = Math.min(endMs, (trace.atMs[0] ?? 0) + warmupMs);
  const phases: Phase[] = [
    { name: 'warm-up', fromMs: 0, toMs: warmMs },
    { name: 'load', fromMs: warmMs, toMs: endMs },
    { name: 'cool-down', fromMs: endMs, toMs: durationMs },
  ];
  return phases.filter(({ fromMs, toMs }) => toMs > fromMs);
}
