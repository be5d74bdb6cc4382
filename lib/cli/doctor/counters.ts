// Windows' counters beside each card's own total, so that a user's report can confirm them.
import { bearsOutCounters, isFromCounter } from '../../probe/counter-trust';
import type { Answer } from '../../probe/source';
import { MiB } from '../../text/quantities';

export interface CounterReport {
  /** Why Windows gave no figures. */
  failure: string | null;
  /** The cards that the counters were matched to. */
  cards: {
    index: number;
    usedBytes: number;
    counterTotalBytes: number;
    borneOut: boolean;
    processes: { pid: number; usedBytes: number }[];
  }[];
}

/** Undefined where there are no counters to look for, as on Linux. */
export function counterReport({ snapshot, counterFailure }: NonNullable<Answer['found']>): CounterReport | undefined {
  if (counterFailure === undefined) return undefined;
  const cards = snapshot.devices.flatMap((card) => {
    const { index, memory, counterTotalBytes } = card;
    if (!memory || counterTotalBytes === undefined) return [];
    const counted = (card.processes ?? []).filter(isFromCounter);
    const processes = counted.map(({ pid, usedBytes }) => ({ pid, usedBytes: usedBytes ?? 0 }));
    return { index, usedBytes: memory.usedBytes, counterTotalBytes, borneOut: bearsOutCounters(card), processes };
  });
  return { failure: counterFailure, cards };
}

export function counterLines({ failure, cards }: CounterReport): string[] {
  const row = (name: string, bytes: number) => `  ${name.padEnd(28)} ${Math.round(bytes / MiB)} MiB`;
  if (cards.length === 0) return ['', `Windows' counters give no sizes: ${failure ?? 'no card was matched to them'}.`];
  return cards.flatMap(({ index, usedBytes, counterTotalBytes, borneOut, processes }) => [
    '',
    `GPU ${index}, by Windows' counters`,
    ...processes.map((listed) => row(`pid ${listed.pid}`, listed.usedBytes)),
    row('all processes', counterTotalBytes),
    row('in use, by the driver', usedBytes),
    borneOut
      ? '  The totals agree, so admission uses the counters.'
      : '  The totals differ, so admission ignores them.',
  ]);
}
