// Fits a straight line to points, and has the small tools for points that the rest of this folder shares.
import { MiB } from '../../text/quantities';

/** One reading. Everything in this folder works in minutes and MiB, the units of the limit. */
export interface Point {
  minute: number;
  mib: number;
}

/** Many readings in order of time, as two arrays of the same length. */
export interface Readings {
  atMs: Float64Array;
  usedBytes: Float64Array;
}

export const MINUTE_MS = 60_000;
/** The driver rounds its figures to whole MiB. That alone gives every reading noise of this standard deviation. */
const ROUNDING_NOISE_MIB = 0.29;

export const pointAt = ({ atMs, usedBytes }: Readings, index: number): Point => ({
  minute: (atMs[index] as number) / MINUTE_MS,
  mib: (usedBytes[index] as number) / MiB,
});

/** How many standard errors a 90% confidence interval reaches to each side. This is Student's t, to within 2%. */
const studentT = (degreesOfFreedom: number) =>
  1.645 + 1.5 / degreesOfFreedom + 1.4 / degreesOfFreedom ** 2 + 1.8 / degreesOfFreedom ** 3;

/** A least-squares line that takes its points one at a time, in any order. */
export class Line {
  count = 0;
  /** The minutes of the earliest and the latest point. */
  from = Infinity;
  to = -Infinity;
  #meanX = 0;
  #meanY = 0;
  // Sums over all points of the products of their distances from the means. X is the minute, and Y the MiB.
  #xx = 0;
  #xy = 0;
  #yy = 0;

  constructor(points: readonly Point[] = []) {
    for (const point of points) this.add(point);
  }

  static through(readings: Readings): Line {
    const line = new Line();
    for (let index = 0; index < readings.atMs.length; index++) line.add(pointAt(readings, index));
    return line;
  }

  // This is Welford's method. Plain sums of squares would round away a scatter of a few MiB on top of many GiB.
  add({ minute, mib }: Point): void {
    const dx = minute - this.#meanX;
    const dy = mib - this.#meanY;
    this.count += 1;
    this.from = Math.min(this.from, minute);
    this.to = Math.max(this.to, minute);
    this.#meanX += dx / this.count;
    this.#meanY += dy / this.count;
    this.#xx += dx * (minute - this.#meanX);
    this.#xy += dx * (mib - this.#meanY);
    this.#yy += dy * (mib - this.#meanY);
  }

  get slope(): number {
    return this.#xx > 0 ? this.#xy / this.#xx : 0;
  }

  /** The sum of the squared distances of the points from the line. */
  get squaredResiduals(): number {
    return Math.max(0, this.#yy - this.slope * this.#xy);
  }

  /** How well the line fits, from 0 to 1. Null when all points have the same time or the same memory. */
  get rSquared(): number | null {
    return this.#xx > 0 && this.#yy > 0 ? 1 - this.squaredResiduals / this.#yy : null;
  }

  at(minute: number): number {
    return this.#meanY + this.slope * (minute - this.#meanX);
  }

  /**
   * Half the width of the slope's 90% confidence interval. `noise` is the standard deviation of one reading, in MiB.
   * A few points can line up by luck, so we take their scatter around the line to be at least `noise`. If they scatter
   * more, memory is drifting slowly, which more readings do not average out. We then widen the margin, up to twice.
   */
  margin(noise: number): number {
    if (this.count < 3 || this.#xx === 0) return Infinity;
    const leastScatter = Math.max(noise, ROUNDING_NOISE_MIB);
    const scatter = Math.max(leastScatter, Math.sqrt(this.squaredResiduals / (this.count - 2)));
    const driftFactor = Math.min(2, Math.sqrt(2 * (scatter / leastScatter) ** 2 - 1));
    return (studentT(this.count - 2) * driftFactor * scatter) / Math.sqrt(this.#xx);
  }
}

/** The value that `share` of the values lie below. NaN when there are none. */
export function quantile(values: ArrayLike<number>, share: number): number {
  return Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * share))] ?? Number.NaN;
}

/** The item with the highest score; of several such items, the first. */
export function highest<T>(items: readonly T[], score: (item: T) => number): T | undefined {
  let best: T | undefined;
  for (const item of items) if (best === undefined || score(item) > score(best)) best = item;
  return best;
}

/** Each item with the one after it. */
export function pairs<T>(items: readonly T[]): [T, T][] {
  return items.slice(1).map((item, index) => [items[index] as T, item]);
}

/** The minutes from the first point to the last. */
export function spanOf(points: readonly Point[]): number {
  return (points.at(-1)?.minute ?? 0) - (points[0]?.minute ?? 0);
}

/** The points in the last `share` of the time, but at least four, so that a line through them has a margin. */
export function lastShare(points: readonly Point[], share: number): Point[] {
  const from = (points.at(-1)?.minute ?? 0) - share * spanOf(points);
  const start = points.findLastIndex(({ minute }) => minute <= from);
  return points.slice(Math.max(0, Math.min(start, points.length - 4)));
}
