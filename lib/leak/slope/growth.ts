import type { Line, Point } from './line';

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

export const isOver = ({ shape, slope, margin }: Growth, limit: number) =>
  shape !== 'given-back' && slope - margin >= limit;
export const isUnder = ({ shape, slope, margin }: Growth, limit: number) =>
  shape !== 'given-back' && slope + margin < limit;

export function along(line: Line, noise: number): Growth {
  const [from, to] = [line.from, line.to].map((minute) => ({ minute, mib: line.at(minute) })) as [Point, Point];
  return { shape: 'line', slope: line.slope, margin: line.margin(noise), from, to };
}
