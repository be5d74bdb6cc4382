// How fast the floor of a trace is rising at its end.
import { type Floor, findFloor } from './floor';
import { along, type Growth, isOver, isUnder } from './growth';
import { Line, lastShare, type Point, spanOf } from './line';
import { straightPieces } from './segments';
import { LONGEST_STEP, staircase, stepsOf, withoutLargestStep } from './steps';

/** A rise must last this share of the trace to be a trend of its own. */
const SHORTEST_RISE = 0.15;
/** A pause must last this share of the trace before the growth ahead of it is forgotten. */
const SHORTEST_PAUSE = 1 / 3;
/** An excursion longer than this share of the trace cannot be seen to repeat. */
const LONGEST_CYCLE = 0.6;

export function growthOfFloor(points: Point[], span: number, limit: number): Growth {
  const resolution = Math.max(0.5, (limit * span) / 200);
  const floor = findFloor(points, resolution);
  const hidden = ofLongExcursion(floor, span, limit);
  if (hidden) return hidden;

  const noise = Math.max(resolution, floor.noise);
  const pieces = straightPieces(floor.points, noise);
  const steps = stepsOf(pieces, noise, span, limit);
  const { line, standsAlone, levelled } = latestLine(floor, pieces, span, limit);
  const stairs = staircase(steps, pieces.at(-1)?.to ?? 0, span, floor.noise, SHORTEST_RISE * span);
  const least = ({ slope, margin }: Growth) => slope - margin;
  const stairsAreWorse = stairs && (isUnder(line, limit) ? !isUnder(stairs, limit) : least(stairs) > least(line));
  const recent = stairsAreWorse ? stairs : line;

  const whole = along(new Line(floor.points), floor.noise);
  if (isOver(recent, limit) || !isOver(whole, limit)) return recent;
  if (isUnder(recent, limit)) {
    // Slow cycles show their floor too seldom for a short pause in its rise to count.
    const seldomSeen = !standsAlone && spanOf(floor.longestExcursion) > SHORTEST_RISE * span;
    return seldomSeen ? { ...recent, margin: whole.slope - recent.slope } : recent;
  }
  // The end alone is unclear. A rise all along settles it, if the end agrees and the rise is more than a step or two.
  const stepped = steps.reduce((sum, { sudden }) => sum + sudden, 0);
  const gradual = steps.length > 2 || (!levelled && stepped < (whole.to.mib - whole.from.mib) / 2);
  const agrees = Math.abs(whole.slope - recent.slope) < Math.min(recent.margin, whole.slope / 2);
  return gradual && agrees && new Line(lastShare(floor.points, 0.6)).slope >= limit ? whole : recent;
}

/** Where one excursion hides most of the floor, its own second half is all there is to judge. */
function ofLongExcursion({ points, noise, longestExcursion }: Floor, span: number, limit: number): Growth | null {
  if (spanOf(longestExcursion) <= LONGEST_CYCLE * span) return null;
  const before = along(new Line(lastShare(longestExcursion, 1 / 2)), noise);
  const after = points.filter(({ minute }) => minute > before.to.minute);
  const [left, back] = [longestExcursion[0] as Point, after[0]];
  const landsHigher = back && back.mib - left.mib >= limit * (back.minute - left.minute);
  if (!isUnder(before, limit) || (landsHigher && before.margin >= limit)) return { ...before, shape: 'given-back' };
  return spanOf(after) < SHORTEST_RISE * span ? before : null;
}

/** The last piece if it is long enough to stand alone, or else the last third of the floor. */
function latestLine({ points, noise }: Floor, pieces: readonly Line[], span: number, limit: number) {
  const last = pieces.at(-1) ?? new Line();
  const [piece, share] = [along(last, noise), (last.to - last.from) / span];
  const standsAlone = share >= SHORTEST_PAUSE || (share >= SHORTEST_RISE && isOver(piece, limit));
  const line = standsAlone ? piece : along(withoutLargestStep(lastShare(points, SHORTEST_PAUSE), pieces, span), noise);
  // A piece that is too short to decide still casts doubt on a line that it contradicts.
  const levelled = share >= SHORTEST_RISE && isUnder(piece, limit);
  const rising = share >= LONGEST_STEP && isOver(piece, limit);
  if (isUnder(line, limit) ? rising : levelled) line.margin = Math.max(line.margin, Math.abs(line.slope - piece.slope));
  return { line, standsAlone, levelled };
}
