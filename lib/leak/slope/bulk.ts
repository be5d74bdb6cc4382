// A server that is nearly always busy shows its floor in a few stray dips, too few to draw a line through. A leak then
// shows in the bulk of the readings.
import { Line, type Point, pairs, quantile } from './line';

const BLOCKS = 5;
const FEWEST_IN_BLOCK = 5;

/** The line through the medians of successive blocks, if each is higher than the last by `limit` MiB a minute. */
export function climbingBulk(points: readonly Point[], limit: number): Line | null {
  const size = Math.floor(points.length / BLOCKS);
  if (size < FEWEST_IN_BLOCK) return null;
  const blocks = Array.from({ length: BLOCKS }, (_, index) => {
    const start = (points.length % BLOCKS) + index * size;
    const block = points.slice(start, start + size);
    const levels = block.map(({ mib }) => mib);
    const [low, mib, high] = [quantile(levels, 0.25), quantile(levels, 0.5), quantile(levels, 0.75)];
    return { minute: (block[size >> 1] as Point).minute, mib, low, high };
  });
  const climbs = pairs(blocks).every(
    ([before, after]) => after.mib - before.mib >= limit * (after.minute - before.minute),
  );
  // A cycle that beats against the blocks can lift their medians too, but not clear of where it began.
  const clear = (blocks.at(-1)?.low ?? 0) > (blocks[0]?.high ?? 0);
  return climbs && clear ? new Line(blocks) : null;
}
