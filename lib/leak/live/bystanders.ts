// When a whole card is watched, other programs' memory must not stand in for a command that never used the card.
import type { Spell } from '../check-options';
import type { Series } from '../recording';
import type { Card } from './cards';

/**
 * A doubt if every process in the readings was on the cards `before` the command started. A driver that lists nobody, or
 * gives no sizes as in WSL2, may be hiding the command, so its list proves nothing.
 */
export function bystanderDoubt(before: readonly Card[], series: readonly Series[], spell: Spell): string | undefined {
  const earlier = before.flatMap(({ processes }) => processes ?? []);
  if (earlier.length === 0 || earlier.some(({ usedBytes }) => usedBytes === null)) return undefined;
  const isEarlier = (seen: number) => earlier.some(({ pid }) => pid === seen);
  if (!series.every(({ processes }) => processes && [...processes.keys()].every(isEarlier))) return undefined;
  const remedy = `Check that it uses the GPU. If another process does its work, name that one with ${spell('pid')}`;
  return `Every process on the watched cards was there before the command started. ${remedy}.`;
}
