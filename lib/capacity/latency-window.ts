import * as check from '../options/check';

const KEPT = 5;
const checkMs = check.number(0);

/** A worker's recent latency, as a median that one slow answer does not move. */
export class LatencyWindow {
  #samples: number[] = [];

  /** Adds a sample, in milliseconds. */
  record(ms: number): void {
    this.#samples = [...this.#samples, checkMs(ms, 'ms')].slice(-KEPT);
  }

  /** The median of the last 5 samples. Null until there are 2, as the first is a start-up outlier. */
  get medianMs(): number | null {
    const count = this.#samples.length;
    if (count < 2) return null;
    const middle = this.#samples.toSorted((a, b) => a - b).slice((count - 1) >> 1, (count >> 1) + 1);
    return middle.reduce((sum, ms) => sum + ms) / middle.length;
  }
}
