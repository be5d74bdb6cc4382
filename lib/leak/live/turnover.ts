// A worker that ends takes its leak with it, while its parent may go on answering. So a run cannot pass if a process that
// held a real part of the watched memory left during the load.
import { formatDuration } from '../../text/quantities';
import { hasEmptied } from '../absence';
import type { Spell } from '../check-options';
import type { Card } from './cards';

/** A process with less than this share of the memory in use, such as a desktop's window, may come and go. */
const SMALLEST_SHARE = 0.1;

function holdersOf({ processes, usedBytes }: Card): number[] {
  const large = processes?.filter((process) => (process.usedBytes ?? 0) > SMALLEST_SHARE * usedBytes) ?? [];
  return large.map(({ pid }) => pid);
}

const lists = (card: Card, pid: number) => card.processes?.some((process) => process.pid === pid);

/** What left the card between two readings, in words. Where the driver names no holder, only an emptied card shows it. */
function leaving(before: Card, now: Card): string | undefined {
  const pid = holdersOf(before).find((holder) => lists(now, holder) === false);
  if (pid !== undefined) return `Process ${pid} left its card`;
  return hasEmptied(before.usedBytes, now.usedBytes) ? `The memory of ${now.label} fell to nothing` : undefined;
}

function hasArrival(before: Card, now: Card): boolean {
  return holdersOf(now).some((holder) => !lists(before, holder)) || hasEmptied(now.usedBytes, before.usedBytes);
}

/** Follows who holds the cards, from the end of the warm-up to the end of the load. */
export class Turnover {
  #last: readonly Card[] = [];
  #firstLeaving: string | undefined;
  #isReplaced = false;

  see(atMs: number, cards: readonly Card[]): void {
    for (const now of cards) {
      const before = this.#last.find(({ label }) => label === now.label);
      if (!before) continue;
      const left = leaving(before, now);
      if (left) this.#firstLeaving ??= `${left} after ${formatDuration(atMs)}`;
      if (this.#firstLeaving && hasArrival(before, now)) this.#isReplaced = true;
    }
    this.#last = cards;
  }

  /** `hasSucceeded`: the command has ended with status 0, so its workers had to leave too. */
  doubt(hasSucceeded: boolean, spell: Spell): string | undefined {
    if (!this.#firstLeaving || (hasSucceeded && !this.#isReplaced)) return undefined;
    const problem = `${this.#firstLeaving}${this.#isReplaced ? ', and another process came' : ''}`;
    const remedy = `If it was meant to end, test one such process alone, or name one that stays with ${spell('pid')}`;
    return `${problem}. A worker that crashes or restarts hides its leak. ${remedy}.`;
  }
}
