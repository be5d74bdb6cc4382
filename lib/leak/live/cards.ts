// From snapshots to the readings that are judged.

import { treeUsage } from '../../leases/index';
import type { Device, Snapshot } from '../../probe/types';
import { identify, type ProcessId } from '../../process/index';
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
  readonly #root: ProcessId;

  constructor(pid: number) {
    this.#root = identify(pid);
  }

  of(cards: readonly Card[]): Card[] {
    return cards.flatMap((card) => {
      const usage = card.processes && treeUsage(this.#root, card.processes);
      if (usage?.processes.length) this.#seenOn.add(card.label);
      if (!usage || !this.#seenOn.has(card.label)) return [];
      return { ...card, ...usage, label: `process ${this.#root.pid} on ${card.label}` };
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
