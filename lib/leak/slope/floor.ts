// Finds the floor of a trace: the readings that no later reading falls below. Memory that a request takes and then frees
// lies above the floor. Leaked memory is never freed, so it raises the floor.
import { highest, type Point, pairs, quantile, spanOf } from './line';

/** A reading is still on the floor if a later one is lower by up to this many standard deviations of the noise. */
const TOLERANCE = 5;

export interface Floor {
  points: Point[];
  /** The standard deviation of the readings on the floor, in MiB. */
  noise: number;
  /** The readings of the longest excursion, without the one at which memory was back on the floor. */
  longestExcursion: Point[];
}

/** An excursion is a stretch in which memory leaves the floor and then comes back to it. */
interface Excursion {
  /** Its readings, with the point of the floor on either side. */
  points: Point[];
  /** The minute at which memory was back on the floor. */
  end: number;
  minutes: number;
  /** The most that memory rose within it, in MiB. */
  climb: number;
}

/** `resolution` is the smallest difference that matters, in MiB. Without it, every 1 MiB would count in a trace with no noise. */
export function findFloor(readings: readonly Point[], resolution: number): Floor {
  // We need the noise to find the floor, and the floor to measure the noise, so we begin with a guess. Half of all readings
  // can be bursts, so the guess uses only the smallest 15% of the changes. In pure noise, those are below 0.27 deviations.
  const noiseGuess = Math.max(resolution, quantile(changesBetween(readings), 0.15) / 0.27);
  const points = withoutGlitches(readings, TOLERANCE * noiseGuess);
  const roughFloor = neverGivenBack(points, TOLERANCE * noiseGuess);
  const noise = roughFloor.length < points.length / 5 ? Math.min(noiseGuess, noiseOf(points)) : noiseOf(roughFloor);
  const tolerance = TOLERANCE * Math.max(resolution, noise);
  const floor = neverGivenBack(points, tolerance);
  const excursions = findExcursions(floor, points);
  // A trace that merely starts high and falls has no rise in that stretch, so the stretch is no cycle.
  const cycles = excursions.filter(({ end, climb }) => end !== floor[0]?.minute || climb > 1.5 * tolerance);
  return {
    points: withoutUnfinishedExcursion(floor, cycles, tolerance),
    noise,
    longestExcursion: highest(excursions, ({ minutes }) => minutes)?.points.slice(0, -1) ?? [],
  };
}

function changesBetween(points: readonly Point[]): number[] {
  return pairs(points).map(([before, after]) => Math.abs(after.mib - before.mib));
}

/** The standard deviation of one reading, from the changes between neighbours. Large changes are real, and are left out. */
function noiseOf(points: readonly Point[]): number {
  const all = changesBetween(points);
  const limit = 4 * quantile(all, 0.5);
  const small = all.filter((change) => change <= limit);
  return Math.sqrt(small.reduce((sum, change) => sum + change ** 2, 0) / (2 * small.length));
}

/** Drops a lone reading that is far below its neighbours. If it stayed, all memory before it would seem to have been freed. */
function withoutGlitches(points: readonly Point[], tolerance: number): Point[] {
  const neighbours = Math.max(6, Math.ceil(points.length / 8));
  const kept = points.filter((point, index) => {
    const around = points.slice(Math.max(0, index - neighbours), index + neighbours + 1);
    return index === 0 || around.some((other) => other !== point && other.mib <= point.mib + 2 * tolerance);
  });
  // More than two such readings are no accident. They are the low points of a cycle, so we keep them all.
  return points.length - kept.length > 2 ? [...points] : kept;
}

/** The points that no later point falls below by more than `tolerance`. */
function neverGivenBack(points: readonly Point[], tolerance: number): Point[] {
  let lowest = Infinity;
  const kept = points.toReversed().filter(({ mib }) => {
    lowest = Math.min(lowest, mib);
    return mib <= lowest + tolerance;
  });
  return kept.reverse();
}

function findExcursions(floor: readonly Point[], all: readonly Point[]): Excursion[] {
  return pairs([-1, ...floor.map((point) => all.indexOf(point))])
    .filter(([left, returned]) => returned - left > 1)
    .map(([left, returned]) => {
      const points = all.slice(Math.max(0, left), returned + 1);
      return { points, end: (all[returned] as Point).minute, minutes: spanOf(points), climb: climbOf(points) };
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

/**
 * A trace may end in the middle of an excursion, whose readings then look like floor because nothing lower follows them.
 * So we drop the last rise if an earlier excursion lasted as long, and rose at least half as far.
 */
function withoutUnfinishedExcursion(floor: Point[], excursions: readonly Excursion[], tolerance: number): Point[] {
  const end = floor.at(-1)?.minute ?? 0;
  let trustedUntil = end;
  for (const { minutes, climb } of excursions) {
    const lastReturn = excursions.findLast((other) => other.minutes >= minutes / 2)?.end ?? end;
    // The unfinished excursion may have dips of its own, so we look back to where the last long excursion ended.
    const from = Math.min(end - minutes, Math.max(lastReturn, end - 1.5 * minutes));
    const rise = climbOf(floor.filter(({ minute }) => minute >= from));
    if (rise <= 2 * climb) trustedUntil = Math.min(trustedUntil, from);
  }
  const level = floor.findLast(({ minute }) => minute <= trustedUntil)?.mib ?? -Infinity;
  return floor.filter(({ minute, mib }) => minute <= trustedUntil || mib <= level + tolerance / 2);
}
