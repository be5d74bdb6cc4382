import { MiB } from '../../text/quantities';

/** One reading. Everything in this folder works in minutes and MiB, the units of the limit. */
export interface Point {
  minute: number;
  mib: number;
}

/** Many readings, in columns and in order of time. */
export interface Readings {
  atMs: Float64Array;
  usedBytes: Float64Array;
}

export const MINUTE_MS = 60_000;
/** The driver's figures are rounded to whole MiB, which is noise of this standard deviation at least. */
const ROUNDING = 0.29;

export const pointAt = ({ atMs, usedBytes }: Readings, index: number): Point => ({
  minute: (atMs[index] as number) / MINUTE_MS,
  mib: (usedBytes[index] as number) / MiB,
});

/** Standard errors on either side of an estimate for a 90% interval: Student's t, to within 2%. */
const confidence = (freedom: number) => 1.645 + 1.5 / freedom + 1.4 / freedom ** 2 + 1.8 / freedom ** 3;

/** A least-squares line that takes its points one at a time, in any order. */
export class Line {
  count = 0;
  from = Infinity;
  to = -Infinity;
  #meanX = 0;
  #meanY = 0;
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

  // Welford's update: plain sums of squares lose a small scatter on top of a large level.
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

  get squaredResiduals(): number {
    return Math.max(0, this.#yy - this.slope * this.#xy);
  }

  /** Null when nothing varies. */
  get rSquared(): number | null {
    return this.#xx > 0 && this.#yy > 0 ? 1 - this.squaredResiduals / this.#yy : null;
  }

  at(minute: number): number {
    return this.#meanY + this.slope * (minute - this.#meanX);
  }

  /**
   * Half the width of the slope's 90% interval. `noise` is that between neighbours: a few points can line up by luck, so
   * their scatter counts as at least that. Scatter beyond it is drift, which more points do little to average out.
   */
  margin(noise: number): number {
    if (this.count < 3 || this.#xx === 0) return Infinity;
    const least = Math.max(noise, ROUNDING);
    const scatter = Math.max(least, Math.sqrt(this.squaredResiduals / (this.count - 2)));
    const drift = Math.min(2, Math.sqrt(2 * (scatter / least) ** 2 - 1));
    return (confidence(this.count - 2) * drift * scatter) / Math.sqrt(this.#xx);
  }
}

/** The value that `share` of the values lie below. NaN when there are none. */
export function quantile(values: ArrayLike<number>, share: number): number {
  return Float64Array.from(values).sort()[Math.min(values.length - 1, Math.floor(values.length * share))] ?? Number.NaN;
}

/** The item with the highest score; the first of equals. */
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

/** The points in the last `share` of the time, but enough of them for a line. */
export function lastShare(points: readonly Point[], share: number): Point[] {
  const from = (points.at(-1)?.minute ?? 0) - share * spanOf(points);
  const start = points.findLastIndex(({ minute }) => minute <= from);
  return points.slice(Math.max(0, Math.min(start, points.length - 4)));
}
