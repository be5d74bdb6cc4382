// Says how fast the floor is rising at the end of a trace. The end counts most, because a cache that has filled is no leak.
import { type Floor, findFloor } from './floor';
import { type Growth, growthAlong, isOver, isUnder } from './growth';
import { Line, lastShare, type Point, spanOf } from './line';
import { straightPieces } from './pieces';
import { growthOfStairs, LONGEST_STEP_SHARE, stepsOf, withoutLargestStep } from './steps';

/** A rise at the end must last this share of the trace before we call it a leak. */
const SHORTEST_RISE_SHARE = 0.15;
/** The floor must stay level for this share of the trace before we disregard the growth that came earlier. */
const SHORTEST_PAUSE_SHARE = 1 / 3;
/** An excursion above the floor that is longer than this share of the trace leaves no time to see whether it repeats. */
const LONGEST_CYCLE_SHARE = 0.6;

export function growthOfFloor(points: Point[], traceMinutes: number, limit: number): Growth {
  // We ignore differences below a 200th of what a leak at the limit would add over the whole trace.
  const resolution = Math.max(0.5, (limit * traceMinutes) / 200);
  const floor = findFloor(points, resolution);
  const ofExcursion = growthOfLongExcursion(floor, traceMinutes, limit);
  if (ofExcursion) return ofExcursion;

  // The end of the floor can be read as a line or as stairs. We take the reading that is nearer to failing.
  const noise = Math.max(resolution, floor.noise);
  const pieces = straightPieces(floor.points, noise);
  const steps = stepsOf(pieces, noise, traceMinutes, limit);
  const { line, usesLastPiece, hasLevelledOff } = latestLine(floor, pieces, traceMinutes, limit);
  const stairs = growthOfStairs(
    steps,
    pieces.at(-1)?.to ?? 0,
    traceMinutes,
    floor.noise,
    SHORTEST_RISE_SHARE * traceMinutes,
  );
  const lowestSlope = ({ slope, margin }: Growth) => slope - margin;
  const stairsAreWorse =
    stairs && (isUnder(line, limit) ? !isUnder(stairs, limit) : lowestSlope(stairs) > lowestSlope(line));
  const recent = stairsAreWorse ? stairs : line;

  // The end decides, unless the floor as a whole grows faster than the limit and the end does not clearly do so.
  const whole = growthAlong(new Line(floor.points), floor.noise);
  if (isOver(recent, limit) || !isOver(whole, limit)) return recent;
  if (isUnder(recent, limit)) {
    // Between long excursions we see little of the floor, so a short level stretch does not prove that the rise has ended.
    const floorIsSeldomSeen = !usesLastPiece && spanOf(floor.longestExcursion) > SHORTEST_RISE_SHARE * traceMinutes;
    return floorIsSeldomSeen ? { ...recent, margin: whole.slope - recent.slope } : recent;
  }
  // The end is too noisy to be over or under the limit. We use the whole floor instead, if its slope is close to the
  // end's and its rise does not come from just one or two steps.
  const mibInSteps = steps.reduce((sum, { suddenMiB }) => sum + suddenMiB, 0);
  const isGradual = steps.length > 2 || (!hasLevelledOff && mibInSteps < (whole.to.mib - whole.from.mib) / 2);
  const endAgrees = Math.abs(whole.slope - recent.slope) < Math.min(recent.margin, whole.slope / 2);
  return isGradual && endAgrees && new Line(lastShare(floor.points, 0.6)).slope >= limit ? whole : recent;
}

/**
 * When one excursion covers most of the trace, we see too little of the floor, and judge the excursion's second half
 * instead. Null if there is no such excursion, or if it was level and enough of the floor follows it.
 */
function growthOfLongExcursion(
  { points, noise, longestExcursion }: Floor,
  traceMinutes: number,
  limit: number,
): Growth | null {
  if (spanOf(longestExcursion) <= LONGEST_CYCLE_SHARE * traceMinutes) return null;
  const before = growthAlong(new Line(lastShare(longestExcursion, 1 / 2)), noise);
  const after = points.filter(({ minute }) => minute > before.to.minute);
  const [left, back] = [longestExcursion[0] as Point, after[0]];
  const floorRoseMeanwhile = back && back.mib - left.mib >= limit * (back.minute - left.minute);
  if (!isUnder(before, limit) || (floorRoseMeanwhile && before.margin >= limit))
    return { ...before, shape: 'given-back' };
  return spanOf(after) < SHORTEST_RISE_SHARE * traceMinutes ? before : null;
}

/** The line for the end of the floor: its last straight piece if that is long enough, and otherwise its last third. */
function latestLine({ points, noise }: Floor, pieces: readonly Line[], traceMinutes: number, limit: number) {
  const last = pieces.at(-1) ?? new Line();
  const [piece, share] = [growthAlong(last, noise), (last.to - last.from) / traceMinutes];
  const usesLastPiece = share >= SHORTEST_PAUSE_SHARE || (share >= SHORTEST_RISE_SHARE && isOver(piece, limit));
  const line = usesLastPiece
    ? piece
    : growthAlong(withoutLargestStep(lastShare(points, SHORTEST_PAUSE_SHARE), pieces, traceMinutes), noise);
  // If the last piece is too short to decide but contradicts the line, we widen the line's margin to include its slope.
  const hasLevelledOff = share >= SHORTEST_RISE_SHARE && isUnder(piece, limit);
  const hasBegunToRise = share >= LONGEST_STEP_SHARE && isOver(piece, limit);
  if (isUnder(line, limit) ? hasBegunToRise : hasLevelledOff)
    line.margin = Math.max(line.margin, Math.abs(line.slope - piece.slope));
  return { line, usesLastPiece, hasLevelledOff };
}
