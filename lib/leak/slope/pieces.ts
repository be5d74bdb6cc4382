import { Line, type Point } from './line';

/**
 * Starting a new piece must reduce the squared distances from the lines by this many times the variance of the noise.
 * In a trace that is only noise, a new piece seldom reduces them so much.
 */
const BREAK_COST = 22;

/**
 * Cuts points into the straight pieces that fit them best. The method is known as optimal partitioning, and its time grows
 * with the square of the number of points.
 */
export function straightPieces(points: readonly Point[], noise: number): Line[] {
  // `best[n]` is the cheapest way to cut the first n points: its cost, and the index at which its last piece starts.
  const best = [{ cost: 0, start: 0 }];
  for (let end = 1; end <= points.length; end++) {
    const piece = new Line();
    let choice = { cost: Infinity, start: 0 };
    for (let start = end - 1; start >= 0; start--) {
      piece.add(points[start] as Point);
      // A line fits any two points perfectly, so a piece of two points could hide a jump between them.
      if (piece.count === 2) continue;
      const cost = (best[start]?.cost ?? 0) + piece.squaredResiduals + BREAK_COST * noise ** 2;
      if (cost <= choice.cost) choice = { cost, start };
    }
    best.push(choice);
  }
  const pieces: Line[] = [];
  for (let end = points.length; end > 0; ) {
    const start = best[end]?.start ?? 0;
    pieces.unshift(new Line(points.slice(start, end)));
    end = start;
  }
  return pieces;
}
