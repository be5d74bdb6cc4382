import { LONGEST_TIMER_MS } from '../../options/duration';

/**
 * A timer that can be moved earlier but never later. Unlike `setTimeout`, it accepts any delay, including `Infinity`.
 */
export class Deadline {
  readonly #onDue: () => void;
  readonly #ref: boolean;
  #dueAt = Infinity;
  #timer: NodeJS.Timeout | undefined;

  /** With `ref: false`, the timer does not keep this process alive. */
  constructor(onDue: () => void, { ref = true } = {}) {
    this.#ref = ref;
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
    this.#timer = setTimeout(due, Math.max(0, Math.min(ms, LONGEST_TIMER_MS)));
    if (!this.#ref) this.#timer.unref();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
  }
}
