// From snapshots to the readings that are judged.

import type { Device, Snapshot } from '../../probe/types';
import { processTree } from '../../process/index';
import type { Reading } from '../files/journal';
import { chooseCards } from '../recording';

export type Card = Reading & Pick<Device, 'processes'>;

/** The chosen cards whose memory is known. A card with MIG on is its slices, which all answer to its index. */
export function cardsOf({ devices }: Snapshot, choice?: number | string): Card[] {
  const all = devices.flatMap((card) =>
    (card.migDevices.length > 0 ? card.migDevices : [card]).map((device) => {
      const place = device === card ? `GPU ${card.index}` : `GPU ${card.index} slice ${device.index}`;
      return { ...device, index: card.index, label: device.name ? `${place} (${device.name})` : place };
    }),
  );
  return chooseCards(all, choice).flatMap(({ label, index, uuid, memory, processes }) =>
    memory ? { label, index, uuid, usedBytes: memory.usedBytes, totalBytes: memory.totalBytes, processes } : [],
  );
}

/** Narrows readings to what one process and its descendants hold. A card counts from when they are first seen on it. */
export class TreeShare {
  readonly #seenOn = new Set<string>();

  constructor(private readonly pid: number) {}

  of(cards: readonly Card[]): Card[] {
    const tree = processTree([this.pid]);
    return cards.flatMap((card) => {
      const processes = card.processes?.filter(({ pid }) => tree.has(pid));
      if (!processes || processes.some(({ usedBytes }) => usedBytes === null)) return [];
      if (processes.length > 0) this.#seenOn.add(card.label);
      if (!this.#seenOn.has(card.label)) return [];
      const usedBytes = processes.reduce((sum, process) => sum + (process.usedBytes ?? 0), 0);
      return { ...card, label: `process ${this.pid} on ${card.label}`, usedBytes, processes };
    });
  }
}

/** A process that held most of a card in `before` and has left it in `now`, in words. */
export function departure(before: readonly Card[], now: readonly Card[]): string | null {
  for (const { label, usedBytes, processes } of before) {
    const holder = processes?.find((process) => (process.usedBytes ?? 0) > usedBytes / 2);
    const present = now.find((card) => card.label === label)?.processes;
    if (holder && present?.every(({ pid }) => pid !== holder.pid)) return `process ${holder.pid} left ${label}`;
  }
  return null;
}
