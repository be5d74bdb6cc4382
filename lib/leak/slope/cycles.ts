// Recognises a job that repeats itself, such as a training loop. Such a job may be at its floor for only one reading in
// each cycle, and the trace may end while memory is rising. So we compare the troughs: the lowest reading of each cycle.
import { MiB } from '../../text/quantities';
import { Line, type Point, pairs, pointAt, quantile, type Readings, spanOf } from './line';

/** The last cycle, which is unfinished, may be this many times as long as the longest before it. */
const LAST_CYCLE_ALLOWANCE = 1.25;
/** The first and the last return to the floor must be at least this share of the trace apart. */
const SHORTEST_RETURNS_SHARE = 0.3;
/** A trace with more cycles than this shows its floor often enough for floor.ts, so we stop counting. */
const MOST_CYCLES = 10_000;

interface Trough extends Point {
  index: number;
}

export class Cycles {
  /** The largest fall from any reading to a later one, in MiB. A fall of over half of this ends a cycle. */
  readonly #depth: number;
  readonly #troughs: Trough[];
  /** The minutes of the first and the last reading. */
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

  /**
   * The line through the troughs that are as low as the lowest one, with the margin of its slope. Null unless memory keeps
   * returning to that level until the end of the trace.
   */
  floor(): { line: Line; margin: number } | null {
    // A reading can just miss the true low point of a cycle. So a trough still counts as a return if it is above the lowest
    // by no more than memory usually rises in two readings.
    const risesAfterTroughs = this.#troughs.map(({ index, mib }) => pointAt(this.readings, index + 1).mib - mib || 0);
    const levels = this.#troughs.map(({ mib }) => mib);
    const highestReturn = quantile(levels, 0) + 2 * quantile(risesAfterTroughs, 0.5) + 1;
    const returns = this.#troughs.filter(({ mib }) => mib <= highestReturn);
    if (spanOf(returns) < SHORTEST_RETURNS_SHARE * (this.#end - this.#start) || !this.#endsWithinOneCycle(returns))
      return null;
    const line = new Line(returns);
    return { line, margin: returns.length > 2 ? line.margin(0) : Math.abs(line.slope) + 1 / spanOf(returns) };
  }

  /** Whether the rise between these points may be only the first part of a cycle like the earlier ones, which ended in a fall. */
  mayExplainRise(from: Point, to: Point): boolean {
    const last = this.#troughs.at(-1);
    if (!last || last.minute > (2 * from.minute + to.minute) / 3 || to.mib - from.mib < this.#depth / 4) return false;
    return this.#endsWithinOneCycle([{ minute: this.#start, mib: 0, index: 0 }, ...this.#troughs]);
  }

  /** Whether the readings after the last of these troughs last no longer, and reach no higher, than an earlier cycle. */
  #endsWithinOneCycle(troughs: readonly Trough[]): boolean {
    const last = troughs.at(-1) as Trough;
    const longestCycle = pairs(troughs).reduce(
      (most, [before, after]) => Math.max(most, after.minute - before.minute),
      0,
    );
    const { usedBytes } = this.readings;
    const [peakBefore, peakSince] = [usedBytes.subarray(0, last.index), usedBytes.subarray(last.index)].map(
      (part) => part.reduce((most, bytes) => Math.max(most, bytes)) / MiB,
    ) as [number, number];
    return this.#end - last.minute <= LAST_CYCLE_ALLOWANCE * longestCycle && peakSince <= peakBefore + this.#depth / 10;
  }
}

/** The indices of the troughs. A trough is the lowest reading between a fall of more than `depth` and a rise of as much. */
function troughsOf(levels: Float64Array, depth: number): number[] {
  const found: number[] = [];
  // `low` is the level of the trough that we are in, and NaN between troughs.
  let [top, low] = [0, Number.NaN];
  for (let index = 0; index < levels.length; index++) {
    const level = levels[index] as number;
    top = Math.max(top, level);
    if (Number.isNaN(low) && top - level > depth) found.push(index);
    else if (level < low) found[found.length - 1] = index;
    else if (level - low > depth) [top, low] = [level, Number.NaN];
    if (found.at(-1) === index) low = level;
    if (found.length > MOST_CYCLES) return [];
  }
  return found;
}
