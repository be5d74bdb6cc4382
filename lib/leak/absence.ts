// A process that ends or restarts shows as a card that is all but empty. To the floor of a trace, that would look like
// memory given back.
import type { Sample } from './recording';
import { quantile } from './slope/line';

/** A card counts as empty below this share of what is held when the process runs. */
const EMPTY = 1 / 8;

/** Without the empty stretches at either end, if the process has gone by the end and ran without a break until then. */
export function whilePresent(samples: Sample[]): Sample[] {
  const peak = samples.reduce((most, { usedBytes }) => Math.max(most, usedBytes), 0);
  const present = ({ usedBytes }: Sample) => usedBytes >= EMPTY * peak;
  const stretch = samples.slice(samples.findIndex(present), samples.findLastIndex(present) + 1);
  const ended = stretch.at(-1) !== samples.at(-1) && stretch.length >= samples.length / 5;
  return ended && stretch.every(present) ? stretch : samples;
}

/** The moments at which a card emptied and later filled again. If that happens often, it is the load's own rhythm. */
export function restartsIn(samples: readonly Sample[]): number[] {
  const levels = samples.map(({ usedBytes }) => usedBytes);
  const threshold = EMPTY * Math.min(quantile(levels, 0.2), levels[0] ?? 0);
  const gaps: { atMs: number; length: number }[] = [];
  let last = 0;
  levels.forEach((level, index) => {
    if (level < threshold) return;
    if (index - last > 1) gaps.push({ atMs: (samples[last] as Sample).atMs, length: index - last - 1 });
    last = index;
  });
  // One empty reading alone is taken for a glitch.
  return gaps.length > 2 ? [] : gaps.filter(({ length }) => length > 1).map(({ atMs }) => atMs);
}
