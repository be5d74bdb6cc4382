// When later jobs may pass one that does not fit. They may while it waits for something else anyway; once they are all
// that is in its way, no more of them start there. Pure.
import { sum } from '../../leases/index';
import type { Demand } from '../../match/input';

export type CardName = number | string;

export interface Spare {
  ramBytes: number;
  cpus: number;
}

/** A job, running or about to, that ranks after the one that waits. */
export interface LaterJob {
  demand: Demand;
  card: CardName | null;
  vramBytes: number;
}

export const asksOfHost = ({ ramBytes, cpus }: Demand) => ramBytes !== undefined || cpus > 0;

export function takenBy(jobs: { demand: Demand }[]): Spare {
  return { ramBytes: sum(jobs, ({ demand }) => demand.ramBytes ?? 0), cpus: sum(jobs, ({ demand }) => demand.cpus) };
}

/** Of the cards that would have `neededBytes` without the later jobs, the one that is nearest to it. */
export function cardToKeep(
  neededBytes: number,
  cards: { name: CardName; availableBytes: number }[],
  laterJobs: LaterJob[],
): CardName | undefined {
  const comingBack = (name: CardName) => sum(laterJobs, ({ card, vramBytes }) => (card === name ? vramBytes : 0));
  return cards
    .filter(({ name, availableBytes }) => availableBytes + comingBack(name) >= neededBytes)
    .sort((a, b) => b.availableBytes - a.availableBytes)[0]?.name;
}
