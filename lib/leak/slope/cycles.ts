// A job that repeats itself may only touch its floor, for one reading in each turn, and a trace may be cut anywhere in
// a turn. The troughs then say more than the readings near them.
import { MiB } from '../../text/quantities';
import { Line, type Point, pairs, pointAt, quantile, type Readings, spanOf } from './line';

/** The turn that is open at the end may be this many times as long as any before it. */
const LEEWAY = 1.25;
/** The returns to the floor must span this share of the trace. */
const SHORTEST_SPAN = 0.3;
/** With more turns than this, the floor is plain without them. */
const MOST_TURNS = 10_000;

interface Trough extends Point {
  index: number;
}

export class Cycles {
  /** The deepest fall, in MiB. */
  readonly #depth: number;
  readonly #troughs: Trough[];
  readonly #start: number;
  readonly #end: number;

  constructor(private readonly readings: Readings) {
    const { usedBytes } = readings;
    let [top, depth] = [0, 0];
    for (let index = 0; index < usedBytes.length; index++) {
      top = Math.max(top, usedBytes[index] as number);
      depth = Math.max(depth, top - (usedBytes[index] as number));
    }
    this.#depth = depth / MiB;
    this.#troughs = troughsOf(usedBytes, depth / 2).map((index) => ({ ...pointAt(readings, index), index }));
    [this.#start, this.#end] = [pointAt(readings, 0).minute, pointAt(readings, usedBytes.length - 1).minute];
  }

  /** The line through the returns to the lowest trough, and its margin, if they keep coming until the end. */
  floor(): { line: Line; margin: number } | null {
    // The true floor may lie below a trough by as much as memory changes from one reading to the next.
    const steps = this.#troughs.map(({ index, mib }) => pointAt(this.readings, index + 1).mib - mib || 0);
    const levels = this.#troughs.map(({ mib }) => mib);
    const ceiling = quantile(levels, 0) + 2 * quantile(steps, 0.5) + 1;
    const returns = this.#troughs.filter(({ mib }) => mib <= ceiling);
    if (spanOf(returns) < SHORTEST_SPAN * (this.#end - this.#start) || !this.#isOpen(returns)) return null;
    const line = new Line(returns);
    return { line, margin: returns.length > 2 ? line.margin(0) : Math.abs(line.slope) + 1 / spanOf(returns) };
  }

  /** Whether a rise may be no more than the start of a turn like one that came back. */
  explains(from: Point, to: Point): boolean {
    const last = this.#troughs.at(-1);
    if (!last || last.minute > (2 * from.minute + to.minute) / 3 || to.mib - from.mib < this.#depth / 4) return false;
    return this.#isOpen([{ minute: this.#start, mib: 0, index: 0 }, ...this.#troughs]);
  }

  /** Whether all since the last of these troughs is within the measure of one turn. */
  #isOpen(troughs: readonly Trough[]): boolean {
    const last = troughs.at(-1) as Trough;
    const turn = pairs(troughs).reduce((most, [before, after]) => Math.max(most, after.minute - before.minute), 0);
    const { usedBytes } = this.readings;
    const [before, since] = [usedBytes.subarray(0, last.index), usedBytes.subarray(last.index)].map(
      (part) => part.reduce((most, bytes) => Math.max(most, bytes)) / MiB,
    ) as [number, number];
    return this.#end - last.minute <= LEEWAY * turn && since <= before + this.#depth / 10;
  }
}

/** The index of the lowest reading after each fall of more than `depth`, until it has risen by as much again. */
function troughsOf(levels: Float64Array, depth: number): number[] {
  const found: number[] = [];
  let [top, low] = [0, Number.NaN];
  for (let index = 0; index < levels.length; index++) {
    const level = levels[index] as number;
    top = Math.max(top, level);
    if (Number.isNaN(low) && top - level > depth) found.push(index);
    else if (level < low) found[found.length - 1] = index;
    else if (level - low > depth) [top, low] = [level, Number.NaN];
    if (found.at(-1) === index) low = level;
    if (found.length > MOST_TURNS) return [];
  }
  return found;
}
