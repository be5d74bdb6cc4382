// How fast memory is still growing at the end of a trace. Every length here is a share of the trace, so a run of five
// seconds is read like one of five hours.
import { climbingBulk } from './bulk';
import { findFloor } from './floor';
import { highest, Line, type Point, pairs, type Readings, spanOf } from './line';
import { straightPieces } from './segments';

/** A longer trace is thinned to this many points, which bounds the quadratic steps. */
const MOST_POINTS = 160;
/** A rise must last this share of the trace to be a trend of its own. */
const SHORTEST_RISE = 0.15;
/** A pause must last this share of the trace before the growth ahead of it is forgotten. */
const SHORTEST_PAUSE = 1 / 3;
/** Narrower stairs, as a share of the trace, are as good as a line. */
const NARROWEST_STAIR = 0.1;
/** Stairs whose last step lies further back than this share have ended. */
const WIDEST_STAIR = 0.42;
/** An excursion longer than this share of the trace cannot be seen to repeat. */
const LONGEST_CYCLE = 0.6;
/** The last shares of the trace in which the bulk of the readings is looked at. */
const BULK_SHARES = [1, 0.6];
/** Standard errors on either side of the estimate: a 90% interval. */
const CONFIDENCE = 1.645;

export interface Growth {
  /** `given-back`: the line is that of one long stretch that ended in a fall, and the floor says nothing. */
  shape: 'line' | 'stairs' | 'given-back';
  /** MiB a minute. */
  slope: number;
  /** Half the width of the slope's interval. */
  margin: number;
  from: Point;
  to: Point;
}

interface Step {
  minute: number;
  height: number;
  /** The level just after it. */
  mib: number;
}

/** `limit`, in MiB a minute, sets the scale of what is worth telling apart. */
export function estimateGrowth(readings: Readings, limit: number): Growth {
  const growth = growthOfFloor(readings, limit);
  const isOver = ({ shape, slope, margin }: Growth) => shape !== 'given-back' && slope - margin >= limit;
  if (isOver(growth)) return growth;
  const bulks = BULK_SHARES.flatMap((share) => climbingBulk(readings, share, limit) ?? []);
  return bulks.map((line) => along(line, 0)).find(isOver) ?? growth;
}

function growthOfFloor(readings: Readings, limit: number): Growth {
  const span = (readings.minutes.at(-1) ?? 0) - (readings.minutes[0] ?? 0);
  const resolution = (limit * span) / 200;
  const floor = findFloor(thin(readings), resolution);

  if (spanOf(floor.longestExcursion) > LONGEST_CYCLE * span) {
    const before = along(new Line(lastShare(floor.longestExcursion, 1 / 2)), floor.noise);
    if (before.slope + before.margin >= limit) return { ...before, shape: 'given-back' };
    const after = floor.points.filter(({ minute }) => minute > before.to.minute);
    if (spanOf(after) < SHORTEST_RISE * span) return before;
  }

  const noise = Math.max(resolution, floor.noise);
  const pieces = straightPieces(floor.points, noise);
  const jumps = pairs(pieces).map(([before, after]) => jumpBetween(before, after));
  const steps = jumps.filter(({ height }) => height > Math.max(2 * noise, NARROWEST_STAIR * span * limit));
  const last = pieces.at(-1) as Line;
  const share = (last.to - last.from) / span;
  const piece = along(last, floor.noise);
  const standsAlone = share >= SHORTEST_PAUSE || (share >= SHORTEST_RISE && piece.slope - piece.margin >= limit);
  const line = standsAlone ? piece : along(recentLine(floor.points, jumps), floor.noise);
  const stairs = staircase(steps, last.to, span, floor.noise);
  return stairs && stairs.slope - stairs.margin > line.slope - line.margin ? stairs : line;
}

/** Keeps the lowest of each run of neighbours: it is the nearest to the floor. */
function thin({ minutes, mibs }: Readings): Point[] {
  const size = Math.ceil(mibs.length / MOST_POINTS);
  return Array.from({ length: Math.floor(mibs.length / size) }, (_, index) => {
    const start = (mibs.length % size) + index * size;
    const run = mibs.subarray(start, start + size);
    const mib = run.reduce((lowest, level) => Math.min(lowest, level));
    return { minute: minutes[start + run.indexOf(mib)] as number, mib };
  });
}

/** The points in the last `share` of the time, but enough of them for a line. */
function lastShare(points: readonly Point[], share: number): Point[] {
  const from = (points.at(-1)?.minute ?? 0) - share * spanOf(points);
  const start = points.findLastIndex(({ minute }) => minute <= from);
  return points.slice(Math.max(0, Math.min(start, points.length - 4)));
}

function along(line: Line, noise: number): Growth {
  const [from, to] = [line.from, line.to].map((minute) => ({ minute, mib: line.at(minute) })) as [Point, Point];
  return { shape: 'line', slope: line.slope, margin: CONFIDENCE * line.slopeError(noise), from, to };
}

function jumpBetween(before: Line, after: Line): Step {
  const mib = after.at(after.from);
  return { minute: after.from, mib, height: mib - before.at(before.to) };
}

/** The line through the last third, with its largest jump taken out: one step is not growth that goes on. */
function recentLine(floor: readonly Point[], jumps: readonly Step[]): Line {
  const recent = lastShare(floor, SHORTEST_PAUSE);
  const inside = jumps.filter(({ minute }) => minute > (recent[0]?.minute ?? 0));
  const { minute: at = 0, height = 0 } = highest(inside, (jump) => jump.height) ?? {};
  // The longer side stays where it is, so that a chart shows the line on the readings.
  const [before, after] = at > (recent[recent.length >> 1]?.minute ?? 0) ? [0, -height] : [height, 0];
  return new Line(recent.map(({ minute, mib }) => ({ minute, mib: mib + (minute < at ? before : after) })));
}

/** The pace of the recent steps, top to top, unless the next one is overdue. */
function staircase(steps: readonly Step[], end: number, span: number, noise: number): Growth | null {
  const count = steps.filter(({ minute }) => minute >= end - span / 2).length;
  const recent = steps.slice(-Math.max(2, count));
  const [from, to] = [recent[0], recent.at(-1)];
  if (!from || !to || from === to || end - from.minute < SHORTEST_RISE * span) return null;
  const widest = Math.max(...pairs(recent).map(([before, after]) => after.minute - before.minute));
  const pause = end - to.minute;
  if (pause > Math.min(1.5 * widest, WIDEST_STAIR * span)) return null;
  const minutes = to.minute - from.minute;
  return { shape: 'stairs', slope: (to.mib - from.mib) / minutes, margin: (CONFIDENCE * noise) / minutes, from, to };
}
