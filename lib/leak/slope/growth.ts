import type { Line, Point } from './line';

/** How fast memory grows, and how sure we are of it. */
export interface Growth {
  /**
   * - `line`: memory follows a straight line.
   * - `stairs`: memory rises in steps, and the line runs through their tops.
   * - `given-back`: memory rose for most of the trace and then fell. The line describes the rise, but proves no leak.
   */
  shape: 'line' | 'stairs' | 'given-back';
  /** In MiB a minute. */
  slope: number;
  /** With 90% confidence, the true slope is within this many MiB a minute of `slope`. */
  margin: number;
  /** The two ends of the line. */
  from: Point;
  to: Point;
}

/** Whether the growth reaches the limit even at the low end of its margin. Growth can be neither over nor under. */
export const isOver = ({ shape, slope, margin }: Growth, limit: number) =>
  shape !== 'given-back' && slope - margin >= limit;

/** Whether the growth stays below the limit even at the high end of its margin. */
export const isUnder = ({ shape, slope, margin }: Growth, limit: number) =>
  shape !== 'given-back' && slope + margin < limit;

/** The growth that a line describes. `noise` is the standard deviation of one reading, in MiB. */
export function growthAlong(line: Line, noise: number): Growth {
  const [from, to] = [line.from, line.to].map((minute) => ({ minute, mib: line.at(minute) })) as [Point, Point];
  return { shape: 'line', slope: line.slope, margin: line.margin(noise), from, to };
}
