import { Deadline } from '../leases/index';
import type { LoadedModel, RunningCall } from './loaded-model';
import type { UseOptions } from './types';

/** A call of `use` whose model cannot take it yet. */
export class WaitingCall {
  readonly options: UseOptions;
  readonly enclosing: RunningCall[];
  readonly entered: Promise<LoadedModel>;
  #resolve!: (loaded: LoadedModel) => void;
  #reject!: (error: unknown) => void;
  readonly #deadline: Deadline;
  readonly #onAbort: () => void;

  constructor(options: UseOptions, enclosing: RunningCall[], giveUp: (why: 'timeout' | 'abort') => void) {
    this.options = options;
    this.enclosing = enclosing;
    this.entered = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#deadline = new Deadline(() => giveUp('timeout'));
    this.#deadline.setWithin(options.timeoutMs ?? Infinity);
    this.#onAbort = () => giveUp('abort');
    options.signal?.addEventListener('abort', this.#onAbort);
  }

  enter(loaded: LoadedModel): void {
    this.stopWaiting();
    this.#resolve(loaded.enter());
  }

  reject(error: unknown): void {
    this.stopWaiting();
    this.#reject(error);
  }

  stopWaiting(): void {
    this.#deadline.cancel();
    this.options.signal?.removeEventListener('abort', this.#onAbort);
  }
}
