// A server that is nearly always busy shows its floor in a few stray dips, too few to draw a line through. A leak then
// shows in the bulk of the readings.
import { MiB } from '../../text/quantities';
import { Line, MINUTE_MS, pairs, type Readings } from './line';

const BLOCKS = 5;
const FEWEST_IN_BLOCK = 5;

/** The line through the medians of blocks of the last `share`, if each is above the last by `limit` MiB a minute. */
export function climbingBulk({ atMs, usedBytes }: Readings, share: number, limit: number): Line | null {
  const endMs = atMs.at(-1) as number;
  const widthMs = (share * (endMs - (atMs[0] as number))) / BLOCKS;
  const edges = Array.from({ length: BLOCKS }, (_, index) =>
    atMs.findIndex((ms) => ms >= endMs - (BLOCKS - index) * widthMs),
  );
  const ranges = pairs([...edges, atMs.length]);
  if (ranges.some(([start, end]) => end - start < FEWEST_IN_BLOCK)) return null;
  const scratch = new Float64Array(Math.max(...ranges.map(([start, end]) => end - start)));
  const blocks = ranges.map(([start, end]) => {
    const levels = scratch.subarray(0, end - start);
    levels.set(usedBytes.subarray(start, end));
    levels.sort();
    const at = (rank: number) => (levels[Math.floor(rank * levels.length)] as number) / MiB;
    return { minute: (atMs[(start + end) >> 1] as number) / MINUTE_MS, low: at(0.25), mib: at(0.5), high: at(0.75) };
  });
  const climbs = pairs(blocks).every(
    ([before, after]) => after.mib - before.mib >= limit * (after.minute - before.minute),
  );
  // A cycle that beats against the blocks can lift their medians too, but not clear of where it began.
  const clear = (blocks.at(-1)?.low ?? 0) > (blocks[0]?.high ?? 0);
  return climbs && clear ? new Line(blocks) : null;
}
