import { type Point, pointAt, type Readings } from './line';

/** A trace is thinned to about this many points, which bounds the quadratic steps. */
const MOST_POINTS = 160;

/**
 * The lowest reading, which is the nearest to the floor, of each equal stretch of time. By time and not by count, so
 * that a moment which was read often weighs no more than one which was not.
 */
export function thin(readings: Readings, wanted = MOST_POINTS, stretches = wanted): Point[] {
  const { atMs, usedBytes } = readings;
  const endMs = atMs.at(-1) ?? 0;
  const widthMs = (endMs - (atMs[0] ?? 0)) / stretches || 1;
  const lowest: number[] = [];
  let current = -1;
  for (let index = 0; index < atMs.length; index++) {
    const stretch = Math.min(stretches - 1, Math.floor((endMs - (atMs[index] as number)) / widthMs));
    if (stretch !== current) lowest.push(index);
    else if ((usedBytes[index] as number) < (usedBytes[lowest.at(-1) as number] as number))
      lowest[lowest.length - 1] = index;
    current = stretch;
  }
  // Long gaps leave most stretches empty.
  const tooFew = lowest.length < Math.min(wanted / 4, atMs.length / 2) && widthMs > 1;
  return tooFew ? thin(readings, wanted, 4 * stretches) : lowest.map((index) => pointAt(readings, index));
}
