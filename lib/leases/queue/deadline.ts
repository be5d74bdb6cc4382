import { LONGEST_TIMER_MS } from '../../options/duration';

/** A timer that can only be brought forward, and that takes any delay, `Infinity` too. */
export class Deadline {
  readonly #onDue: () => void;
  #dueAt = Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(onDue: () => void) {
    this.#onDue = onDue;
  }

  setWithin(ms: number): void {
    const dueAt = performance.now() + ms;
    if (dueAt >= this.#dueAt) return;
    this.cancel();
    this.#dueAt = dueAt;
    const due = () => {
      this.cancel();
      if (ms > LONGEST_TIMER_MS) this.setWithin(ms - LONGEST_TIMER_MS);
      else this.#onDue();
    };
    this.#timer = setTimeout(due, Math.min(ms, LONGEST_TIMER_MS));
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
  }
}
