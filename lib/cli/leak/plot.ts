// What both charts draw: the readings in columns, the range to show, and the phases.
import type { Sample } from '../../leak/recording';
import type { CardReport, LeakReport } from '../../leak/types';
import { MiB } from '../../text/quantities';

export interface Phase {
  name: 'warm-up' | 'load' | 'rest';
  fromMs: number;
  toMs: number;
}

/** The lowest and the highest reading in each of `count` equal stretches of time, in order: no spike is lost. */
export function extremes(samples: readonly Sample[], durationMs: number, count: number): Sample[][] {
  const columns: Sample[][] = Array.from({ length: count }, () => []);
  for (const sample of samples) {
    const column = columns[Math.min(count - 1, Math.floor((sample.atMs / (durationMs || 1)) * count))] as Sample[];
    const [low = sample, high = sample] = column;
    column[0] = sample.usedBytes < low.usedBytes ? sample : low;
    column[1] = sample.usedBytes > high.usedBytes ? sample : high;
  }
  return columns.map((column) => [...new Set(column)].sort((a, b) => a.atMs - b.atMs));
}

/** At least as tall as the growth that the limit allows over the run, so that noise does not look like a leak. */
export function rangeOf(samples: readonly Sample[], card: CardReport, durationMs: number): [low: number, high: number] {
  const low = samples.reduce((least, { usedBytes }) => Math.min(least, usedBytes), card.peakBytes ?? 0);
  const limit = card.gates.find(({ name }) => name === 'slope')?.limit ?? 0;
  const allowed = Math.min((limit * MiB * durationMs) / 60_000, (card.totalBytes ?? Infinity) - low);
  return [low, Math.max(card.peakBytes ?? 0, low + Math.max(16 * MiB, allowed))];
}

export function phasesOf(samples: readonly Sample[], { warmupMs, loadEndMs, durationMs }: LeakReport): Phase[] {
  const endMs = loadEndMs ?? durationMs;
  const warmMs = Math.min(endMs, (samples[0]?.atMs ?? 0) + warmupMs);
  const phases: Phase[] = [
    { name: 'warm-up', fromMs: 0, toMs: warmMs },
    { name: 'load', fromMs: warmMs, toMs: endMs },
    { name: 'rest', fromMs: endMs, toMs: durationMs },
  ];
  return phases.filter(({ fromMs, toMs }) => toMs > fromMs);
}
