/** A gap this short is not worth two writes to the ledger, nor a swap between one client's consecutive calls. */
const DELAY_MS = 10;

export interface Used {
  /** On the clock of `performance.now`. */
  readonly lastUsedAtMs: number;
  markIdle(): void;
}

/** Marks models idle shortly after their last call, and in that order, which is the order of their eviction. */
export class IdleDelay {
  readonly #models = new Set<Used>();
  #timer: NodeJS.Timeout | undefined;

  add(model: Used): void {
    this.#models.delete(model);
    this.#models.add(model);
    this.#timer ??= this.#markAfter(DELAY_MS);
  }

  #markAfter(ms: number): NodeJS.Timeout {
    return setTimeout(() => this.#mark(), ms).unref();
  }

  #mark(): void {
    this.#timer = undefined;
    for (const model of this.#models) {
      const leftMs = model.lastUsedAtMs + DELAY_MS - performance.now();
      if (leftMs > 0) {
        this.#timer = this.#markAfter(leftMs);
        return;
      }
      this.#models.delete(model);
      model.markIdle();
    }
  }
}
