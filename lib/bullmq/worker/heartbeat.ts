import { Deadline } from '../../leases/index';

/** After a change the fleet hears of it early, but no more often than this. */
const SHORTEST_GAP_MS = 250;

/** Calls `beat` at intervals, never two at once. */
export class Heartbeat {
  readonly #beat: () => Promise<void>;
  readonly #intervalMs: number;
  readonly #next = new Deadline(() => void this.#run());
  #lastAt = -Infinity;
  #beating = false;
  #changed = false;
  #stopped = false;

  /** `beat` must not reject. */
  constructor(beat: () => Promise<void>, intervalMs: number) {
    this.#beat = beat;
    this.#intervalMs = intervalMs;
  }

  /** Sets the next beat. */
  schedule(): void {
    if (this.#stopped || this.#beating) return;
    const gapLeftMs = Math.max(0, this.#lastAt + SHORTEST_GAP_MS - performance.now());
    this.#next.setWithin(Math.min(this.#intervalMs, this.#changed ? gapLeftMs : Infinity));
  }

  soon(): void {
    this.#changed = true;
    this.schedule();
  }

  stop(): void {
    this.#stopped = true;
    this.#next.cancel();
  }

  async #run(): Promise<void> {
    this.#beating = true;
    this.#changed = false;
    await this.#beat();
    this.#beating = false;
    this.#lastAt = performance.now();
    this.schedule();
  }
}
