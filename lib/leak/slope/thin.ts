import { type Point, pointAt, type Readings } from './line';

/** A trace is reduced to about this many points, because the time that later stages take grows with their square. */
const MOST_POINTS = 160;

/**
 * Cuts the trace into equal stretches of time, and keeps the lowest reading of each, which is the nearest to the floor.
 * We cut by time and not by count, so that a minute with many readings weighs no more than a minute with few.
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
  // If the trace has long gaps, most stretches are empty and too few points remain. We then try shorter stretches.
  const tooFew = lowest.length < Math.min(wanted / 4, atMs.length / 2) && widthMs > 1;
  return tooFew ? thin(readings, wanted, 4 * stretches) : lowest.map((index) => pointAt(readings, index));
}
