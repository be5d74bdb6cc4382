import { LONGEST_TIMER_MS } from '../options/duration';

/** A timer that can only be brought forward, and that takes any delay, `Infinity` too. */
export class Alarm {
  readonly #ring: () => void;
  #dueAt = Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(ring: () => void) {
    this.#ring = ring;
  }

  ringWithin(ms: number): void {
    const dueAt = performance.now() + ms;
    if (dueAt >= this.#dueAt) return;
    this.cancel();
    this.#dueAt = dueAt;
    const due = () => {
      this.cancel();
      if (ms > LONGEST_TIMER_MS) this.ringWithin(ms - LONGEST_TIMER_MS);
      else this.#ring();
    };
    this.#timer = setTimeout(due, Math.min(ms, LONGEST_TIMER_MS));
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
  }
}
