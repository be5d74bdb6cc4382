import { quantile } from './slope/line';

export interface Sample {
  atMs: number;
  usedBytes: number;
  totalBytes: number | null;
}

/** A list of numbers that grows outside the JavaScript heap. */
export class Column {
  length: number;

  constructor(private store: Float64Array = new Float64Array(0)) {
    this.length = store.length;
  }

  push(value: number): void {
    if (this.length === this.store.length) {
      // In large strides: pages that are not written take no memory, while each outgrown copy does until it is collected.
      const larger = new Float64Array(8 * (this.length || 1));
      larger.set(this.store);
      this.store = larger;
    }
    this.store[this.length++] = value;
  }

  get values(): Float64Array {
    return this.store.subarray(0, this.length);
  }
}

/** The usual time between readings around the one at `index`: that of the slower side, where the pace changes there. */
export function paceAround(atMs: Float64Array, index: number): number {
  const paces = [atMs.subarray(Math.max(0, index - 64), index), atMs.subarray(index, index + 64)].map((side, after) => {
    const steps = side.map((ms, at) => ms - (side[at - 1] ?? ms)).filter((step) => step > 0);
    return quantile(after ? steps.subarray(0, 5) : steps.subarray(-5), 0.49) || 0;
  });
  return Math.max(...paces);
}

/** One card's readings in order of time. In columns: with an object for each, a long trace is mostly garbage collection. */
export class Trace {
  constructor(
    readonly atMs: Float64Array,
    readonly usedBytes: Float64Array,
    readonly totalBytes: number | null,
  ) {}

  /** `read` gives the sample for each item, or null for one to leave out. They may come in any order. */
  static of<T>(items: readonly T[], read: (item: T, index: number) => Sample | null): Trace {
    const [atMs, usedBytes] = [new Float64Array(items.length), new Float64Array(items.length)];
    let [count, totalBytes] = [0, 0];
    for (let index = 0; index < items.length; index++) {
      const sample = read(items[index] as T, index);
      if (!sample) continue;
      atMs[count] = sample.atMs;
      usedBytes[count++] = sample.usedBytes;
      totalBytes = Math.max(totalBytes, sample.totalBytes ?? 0);
    }
    return new Trace(atMs, usedBytes, totalBytes || null).slice(0, count).#sorted();
  }

  get length(): number {
    return this.atMs.length;
  }

  get spanMs(): number {
    return (this.atMs.at(-1) ?? 0) - (this.atMs[0] ?? 0);
  }

  get peakBytes(): number | null {
    return this.length > 0 ? this.usedBytes.reduce((most, bytes) => Math.max(most, bytes)) : null;
  }

  at(index: number): { atMs: number; usedBytes: number } | undefined {
    const atMs = this.atMs.at(index);
    return atMs === undefined ? undefined : { atMs, usedBytes: this.usedBytes.at(index) as number };
  }

  slice(start: number, end: number): Trace {
    return new Trace(this.atMs.subarray(start, end), this.usedBytes.subarray(start, end), this.totalBytes);
  }

  /** Both ends included. */
  between(fromMs: number, toMs: number): Trace {
    const { atMs } = this;
    return this.slice(atMs.findLastIndex((ms) => ms < fromMs) + 1, atMs.findLastIndex((ms) => ms <= toMs) + 1);
  }

  #sorted(): Trace {
    const { atMs, usedBytes } = this;
    if (atMs.every((ms, index) => ms <= (atMs[index + 1] ?? ms))) return this;
    const order = Array.from(atMs.keys()).sort((a, b) => (atMs[a] as number) - (atMs[b] as number));
    const arranged = (column: Float64Array) => column.map((_, place) => column[order[place] as number] as number);
    return new Trace(arranged(atMs), arranged(usedBytes), this.totalBytes);
  }
}
