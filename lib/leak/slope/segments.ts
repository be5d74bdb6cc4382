import { Line, type Point } from './line';

/** What a break must save in squared residuals, in units of the noise's variance. Noise alone seldom saves as much. */
const BREAK_COST = 22;

/** Cuts points into the straight pieces that describe them best, by optimal partitioning. Quadratic in their number. */
export function straightPieces(points: readonly Point[], noise: number): Line[] {
  const best = [{ cost: 0, start: 0 }];
  for (let end = 1; end <= points.length; end++) {
    const piece = new Line();
    let choice = { cost: Infinity, start: 0 };
    for (let start = end - 1; start >= 0; start--) {
      piece.add(points[start] as Point);
      // Any two points make a perfect line, which would hide a jump between them.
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
