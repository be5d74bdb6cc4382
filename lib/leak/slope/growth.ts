// How fast memory is still growing at the end of a trace. Every length here is a share of the trace, so a run of five
// seconds is read like one of five hours.
import { climbingBulk } from './bulk';
import { Cycles } from './cycles';
import { findFloor } from './floor';
import { highest, Line, MINUTE_MS, type Point, pairs, type Readings, spanOf } from './line';
import { straightPieces } from './segments';
import { thin } from './thin';

/** The numbers of points at which an unclear trace is looked at again. */
const COARSER = [24, 12];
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
/** A rise that is over within this share of the trace is one step, as when a model loads. */
const LONGEST_STEP = 0.08;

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
  /** The last moment before it, and the first after it. */
  start: number;
  minute: number;
  height: number;
  /** The height, less what the slopes on either side explain across a gap. */
  sudden: number;
  /** The level just after it. */
  mib: number;
}

/**
 * `limit`, in MiB a minute, sets the scale of what is worth telling apart. `withWarmup` starts earlier than `readings`,
 * and only serves to show what comes back.
 */
export function estimateGrowth(readings: Readings, withWarmup: Readings, limit: number): Growth {
  const growth = growthOfReadings(readings, limit);
  if (isUnder(growth, limit)) return growth;
  const cycles = [readings, withWarmup].map((part) => new Cycles(part));
  const floors = cycles.flatMap((one) => one.floor() ?? []).map(({ line, margin }) => ({ ...along(line, 0), margin }));
  const steady = floors.find((floor) => isUnder(floor, limit));
  if (steady) return steady;
  const unfinished = isOver(growth, limit) && cycles.some((one) => one.explains(growth.from, growth.to));
  return unfinished ? { ...growth, margin: Infinity } : growth;
}

const isOver = ({ shape, slope, margin }: Growth, limit: number) => shape !== 'given-back' && slope - margin >= limit;
const isUnder = ({ shape, slope, margin }: Growth, limit: number) => shape !== 'given-back' && slope + margin < limit;

function growthOfReadings(readings: Readings, limit: number): Growth {
  const span = ((readings.atMs.at(-1) ?? 0) - (readings.atMs[0] ?? 0)) / MINUTE_MS;
  let growth = growthOfFloor(thin(readings), span, limit);
  // A cycle that never rests looks like noise, until each point is the lowest of a whole turn.
  for (const count of COARSER) {
    if (growth.shape !== 'line' || isOver(growth, limit) || (isUnder(growth, limit) && growth.margin < limit)) break;
    const lows = thin(readings, count);
    const coarse = growthOfFloor(lows, span, limit);
    // So few points can be cut into pieces that fit by luck, so the line through them all must be as sure.
    const margin = Math.max(coarse.margin, new Line(lows).margin(0));
    if (margin < growth.margin / 2) growth = { ...coarse, margin };
  }
  if (isOver(growth, limit)) return growth;
  const bulks = BULK_SHARES.flatMap((share) => climbingBulk(readings, share, limit) ?? []);
  return bulks.map((line) => along(line, 0)).find((bulk) => isOver(bulk, limit)) ?? growth;
}

function growthOfFloor(points: Point[], span: number, limit: number): Growth {
  const resolution = Math.max(0.5, (limit * span) / 200);
  const floor = findFloor(points, resolution);

  if (spanOf(floor.longestExcursion) > LONGEST_CYCLE * span) {
    const before = along(new Line(lastShare(floor.longestExcursion, 1 / 2)), floor.noise);
    const [left, back] = [
      floor.longestExcursion[0] as Point,
      floor.points.find(({ minute }) => minute > before.to.minute),
    ];
    const landsHigher = back && back.mib - left.mib >= limit * (back.minute - left.minute);
    if (before.slope + before.margin >= limit || (landsHigher && before.margin >= limit))
      return { ...before, shape: 'given-back' };
    const after = floor.points.filter(({ minute }) => minute > before.to.minute);
    if (spanOf(after) < SHORTEST_RISE * span) return before;
  }

  const noise = Math.max(resolution, floor.noise);
  const pieces = straightPieces(floor.points, noise);
  const steps = pairs(pieces)
    .map(([before, after]) => jumpBetween(before, after))
    .filter(({ sudden }) => sudden > Math.max(2 * noise, NARROWEST_STAIR * span * limit));
  const last = pieces.at(-1) ?? new Line();
  const share = (last.to - last.from) / span;
  const piece = along(last, floor.noise);
  const standsAlone = share >= SHORTEST_PAUSE || (share >= SHORTEST_RISE && isOver(piece, limit));
  const line = standsAlone ? piece : along(recentLine(floor.points, pieces, span), floor.noise);
  // A last piece that is too short to decide still casts doubt on a line that it contradicts.
  const levelled = share >= SHORTEST_RISE && isUnder(piece, limit);
  if (levelled ? !isUnder(line, limit) : share >= LONGEST_STEP && isOver(piece, limit) && isUnder(line, limit)) {
    line.margin = Math.max(line.margin, Math.abs(line.slope - piece.slope));
  }
  const stairs = staircase(steps, last.to, span, floor.noise);
  const recent =
    stairs && (isUnder(line, limit) ? !isUnder(stairs, limit) : stairs.slope - stairs.margin > line.slope - line.margin)
      ? stairs
      : line;
  const whole = along(new Line(floor.points), floor.noise);
  // Slow cycles show their floor too seldom for a short pause in its rise to count.
  if (
    isUnder(recent, limit) &&
    !standsAlone &&
    spanOf(floor.longestExcursion) > SHORTEST_RISE * span &&
    isOver(whole, limit)
  ) {
    return { ...recent, margin: whole.slope - recent.slope };
  }
  if (isOver(recent, limit) || isUnder(recent, limit)) return recent;

  // Where the end alone is unclear, a rise that it agrees with has been there all along, unless that is a step or two.
  const isGradual =
    steps.length > 2 ||
    (!levelled && steps.reduce((sum, { sudden }) => sum + sudden, 0) < (whole.to.mib - whole.from.mib) / 2);
  return isGradual &&
    new Line(lastShare(floor.points, 0.6)).slope >= limit &&
    isOver(whole, limit) &&
    Math.abs(whole.slope - recent.slope) < Math.min(recent.margin, whole.slope / 2)
    ? whole
    : recent;
}

/** The points in the last `share` of the time, but enough of them for a line. */
function lastShare(points: readonly Point[], share: number): Point[] {
  const from = (points.at(-1)?.minute ?? 0) - share * spanOf(points);
  const start = points.findLastIndex(({ minute }) => minute <= from);
  return points.slice(Math.max(0, Math.min(start, points.length - 4)));
}

function along(line: Line, noise: number): Growth {
  const [from, to] = [line.from, line.to].map((minute) => ({ minute, mib: line.at(minute) })) as [Point, Point];
  return { shape: 'line', slope: line.slope, margin: line.margin(noise), from, to };
}

function jumpBetween(before: Line, after: Line): Step {
  const mib = after.at(after.from);
  const height = mib - before.at(before.to);
  const explained = Math.max(0, before.slope, after.slope) * (after.from - before.to);
  return { start: before.to, minute: after.from, mib, height, sudden: height - explained };
}

/** The line through the last third, with its largest step taken out: one step is not growth that goes on. */
function recentLine(floor: readonly Point[], pieces: readonly Line[], span: number): Line {
  const recent = lastShare(floor, SHORTEST_PAUSE);
  const steps = pieces.flatMap((before, index) =>
    pieces
      .slice(index + 1)
      .filter((after, skipped) => skipped === 0 || after.from - before.to <= LONGEST_STEP * span)
      .map((after) => jumpBetween(before, after)),
  );
  const inside = steps.filter(({ minute, height }) => height > 0 && minute > (recent[0]?.minute ?? 0));
  const { start = 0, minute: at = 0, height = 0 } = highest(inside, (step) => step.height) ?? {};
  // The longer side stays where it is, so that a chart shows the line on the readings.
  const [before, after] = at > (recent[recent.length >> 1]?.minute ?? 0) ? [0, -height] : [height, 0];
  const outside = recent.filter(({ minute }) => minute <= start || minute >= at);
  return new Line(outside.map(({ minute, mib }) => ({ minute, mib: mib + (minute < at ? before : after) })));
}

/** The pace of the recent steps, top to top, unless the next one is overdue. */
function staircase(steps: readonly Step[], end: number, span: number, noise: number): Growth | null {
  const count = steps.filter(({ minute }) => minute >= end - span / 2).length;
  const recent = steps.slice(-Math.max(3, count));
  const [from, to] = [recent[0], recent.at(-1)];
  if (!from || !to || from === to || end - from.minute < SHORTEST_RISE * span) return null;
  const widest = Math.max(...pairs(recent).map(([before, after]) => after.minute - before.minute));
  const pause = end - to.minute;
  if (pause > Math.min(1.5 * widest, WIDEST_STAIR * span)) return null;
  // A step lies anywhere between the readings on either side of it.
  const line = new Line(recent.map(({ start, minute, mib }) => ({ minute: (start + minute) / 2, mib })));
  const timing = Math.max(...recent.map(({ start, minute }) => minute - start)) / Math.sqrt(12);
  // Two steps show no pace, and so cannot be told from none.
  const margin = Math.min(Math.abs(line.slope), line.margin(Math.hypot(noise / 2, timing * line.slope)));
  return { ...along(line, 0), shape: 'stairs', margin };
}
