// The floor of a trace is the memory that is never given back. Bursts and the teeth of a sawtooth stand on it; only a
// leak lifts it.
import { highest, type Point, pairs, quantile, spanOf } from './line';

/** How far above all later readings one may lie and still be on the floor, in standard deviations of the noise. */
const TOLERANCE = 5;

export interface Floor {
  points: Point[];
  /** The standard deviation of the readings on the floor, in MiB. */
  noise: number;
  /** The readings of the longest stretch that was given back. */
  longestExcursion: Point[];
}

/** A stretch above the floor, with the floor's points on either side. */
interface Excursion {
  points: Point[];
  end: number;
  minutes: number;
  climb: number;
}

/** `resolution` is the least difference that matters, in MiB: it keeps a trace without noise from being all detail. */
export function findFloor(readings: readonly Point[], resolution: number): Floor {
  // Bursts can be half of all readings, so the first guess at the noise trusts only the quietest changes.
  const guess = Math.max(resolution, quantile(changes(readings), 0.15) / 0.27);
  const points = withoutGlitches(readings, TOLERANCE * guess);
  const rough = neverUndercut(points, TOLERANCE * guess);
  const noise = rough.length < points.length / 5 ? Math.min(guess, noiseOf(points)) : noiseOf(rough);
  const tolerance = TOLERANCE * Math.max(resolution, noise);
  const floor = neverUndercut(points, tolerance);
  const excursions = excursionsFrom(floor, points);
  // A trace that starts high and falls has not shown that a rise comes back.
  const cycles = excursions.filter(({ end, climb }) => end !== floor[0]?.minute || climb > 1.5 * tolerance);
  return {
    points: withoutOpenExcursion(floor, cycles, tolerance),
    noise,
    longestExcursion: highest(excursions, ({ minutes }) => minutes)?.points.slice(0, -1) ?? [],
  };
}

function changes(points: readonly Point[]): number[] {
  return pairs(points).map(([before, after]) => Math.abs(after.mib - before.mib));
}

/** From the changes between neighbours, leaving out the jumps. */
function noiseOf(points: readonly Point[]): number {
  const all = changes(points);
  const limit = 4 * quantile(all, 0.5);
  const small = all.filter((change) => change <= limit);
  return Math.sqrt(small.reduce((sum, change) => sum + change ** 2, 0) / (2 * small.length));
}

/** One reading far below all around it would make everything before it look given back. */
function withoutGlitches(points: readonly Point[], tolerance: number): Point[] {
  const reach = Math.max(6, Math.ceil(points.length / 8));
  const kept = points.filter((point, index) => {
    const around = points.slice(Math.max(0, index - reach), index + reach + 1);
    return index === 0 || around.some((other) => other !== point && other.mib <= point.mib + 2 * tolerance);
  });
  // Dips that keep coming are a cycle's floor.
  return points.length - kept.length > 2 ? [...points] : kept;
}

function neverUndercut(points: readonly Point[], tolerance: number): Point[] {
  let lowest = Infinity;
  const kept = points.toReversed().filter(({ mib }) => {
    lowest = Math.min(lowest, mib);
    return mib <= lowest + tolerance;
  });
  return kept.reverse();
}

function excursionsFrom(floor: readonly Point[], all: readonly Point[]): Excursion[] {
  return pairs([-1, ...floor.map((point) => all.indexOf(point))])
    .filter(([left, back]) => back - left > 1)
    .map(([left, back]) => {
      const points = all.slice(Math.max(0, left), back + 1);
      return { points, end: (all[back] as Point).minute, minutes: spanOf(points), climb: climbOf(points) };
    });
}

/** The most that memory rose from any point to a later one. */
function climbOf(points: readonly Point[]): number {
  let lowest = Infinity;
  let climb = 0;
  for (const { mib } of points) {
    lowest = Math.min(lowest, mib);
    climb = Math.max(climb, mib - lowest);
  }
  return climb;
}

/** The run may end in mid-burst. A last rise is no evidence while one as long and as high has been seen to come back. */
function withoutOpenExcursion(floor: Point[], excursions: readonly Excursion[], tolerance: number): Point[] {
  const end = floor.at(-1)?.minute ?? 0;
  let trusted = end;
  for (const { minutes, climb } of excursions) {
    const lastReturn = excursions.findLast((other) => other.minutes >= minutes / 2)?.end ?? end;
    // What looks like a return may be a dip inside a cycle that is still open.
    const from = Math.min(end - minutes, Math.max(lastReturn, end - 1.5 * minutes));
    const rise = climbOf(floor.filter(({ minute }) => minute >= from));
    if (rise <= 2 * climb) trusted = Math.min(trusted, from);
  }
  const level = floor.findLast(({ minute }) => minute <= trusted)?.mib ?? -Infinity;
  return floor.filter(({ minute, mib }) => minute <= trusted || mib <= level + tolerance / 2);
}
