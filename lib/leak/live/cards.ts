// From snapshots to the readings that are judged.

import { treeUsage } from '../../leases/index';
import type { Device, Snapshot } from '../../probe/types';
import { identify, type ProcessId } from '../../process/index';
import { shorten } from '../../text/printable';
import type { Reading } from '../files/journal';
import type { CardId } from '../recording';

const LONGEST_NAME = 60;

export type Card = Omit<Reading, 'processes'> & Pick<Device, 'processes'>;

/** A card as the driver lists it, whether or not its memory can be read. */
export type ListedCard = CardId & { label: string } & Pick<Device, 'memory' | 'processes'>;

/** A card with MIG on is its slices, which all answer to its index. */
export function listCards({ devices }: Snapshot): ListedCard[] {
  return devices.flatMap((card) =>
    (card.migEnabled || card.migDevices.length > 0 ? card.migDevices : [card]).map((device) => {
      const place = device === card ? `GPU ${card.index}` : `GPU ${card.index} slice ${device.index}`;
      return { ...device, index: card.index, label: device.name ? `${place} (${device.name})` : place };
    }),
  );
}

export function readableCards(listed: readonly ListedCard[]): Card[] {
  return listed.flatMap(({ label, index, uuid, memory, processes }) =>
    memory ? { label, index, uuid, usedBytes: memory.usedBytes, totalBytes: memory.totalBytes, processes } : [],
  );
}

/** A card as it is recorded. A process's name can hold its folder and its arguments, which are not for a report. */
export function readingOf({ processes, ...figures }: Card): Reading {
  return { ...figures, processes: processes?.map(({ pid, name }) => ({ pid, name: name && programOf(name) })) };
}

/** A path on Windows may hold spaces, and ends in ".exe". Elsewhere the first space starts the arguments. */
function programOf(name: string): string {
  const [path = ''] = /^[a-z]:\\.*?\.exe/i.exec(name) ?? name.split(/\s/);
  return shorten(path.replace(/^.*[\\/]/, ''), LONGEST_NAME);
}

/** Narrows readings to what one process and its descendants hold. A card counts from when they are first seen on it. */
export class TreeShare {
  readonly #seenOn = new Set<string>();
  readonly #root: ProcessId;

  constructor(pid: number) {
    this.#root = identify(pid);
  }

  /** `unknown` has the labels of the cards on which the driver does not tell what the processes hold. */
  of(cards: readonly Card[]): { shares: Card[]; unknown: string[] } {
    const unknown: string[] = [];
    const shares = cards.flatMap((card) => {
      const usage = card.processes && treeUsage(this.#root, card.processes);
      if (!usage) unknown.push(card.label);
      if (usage?.processes.length) this.#seenOn.add(card.label);
      if (!usage || !this.#seenOn.has(card.label)) return [];
      return { ...card, ...usage, label: `process ${this.#root.pid} on ${card.label}` };
    });
    return { shares, unknown };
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
