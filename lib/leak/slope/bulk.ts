// A server that is nearly always busy shows its floor in a few stray dips, too few to draw a line through. A leak then
// shows in the bulk of the readings.
import { Line, pairs, quantile, type Readings } from './line';

const BLOCKS = 5;
const FEWEST_IN_BLOCK = 5;

/** The line through the medians of blocks of the last `share`, if each is above the last by `limit` MiB a minute. */
export function climbingBulk({ minutes, mibs }: Readings, share: number, limit: number): Line | null {
  const size = Math.floor((share * minutes.length) / BLOCKS);
  if (size < FEWEST_IN_BLOCK) return null;
  const blocks = Array.from({ length: BLOCKS }, (_, index) => {
    const start = minutes.length - (BLOCKS - index) * size;
    const levels = mibs.subarray(start, start + size);
    const [low, mib, high] = [quantile(levels, 0.25), quantile(levels, 0.5), quantile(levels, 0.75)];
    return { minute: minutes[start + (size >> 1)] as number, mib, low, high };
  });
  const climbs = pairs(blocks).every(
    ([before, after]) => after.mib - before.mib >= limit * (after.minute - before.minute),
  );
  // A cycle that beats against the blocks can lift their medians too, but not clear of where it began.
  const clear = (blocks.at(-1)?.low ?? 0) > (blocks[0]?.high ?? 0);
  return climbs && clear ? new Line(blocks) : null;
}
