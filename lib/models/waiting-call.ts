import { Deadline } from '../leases/index';
import type { LoadedModel } from './loaded-model';
import type { RunningCall } from './nested-calls';
import type { LoadReason, UseOptions } from './types';

export interface CallRequest {
  reason: LoadReason;
  options: UseOptions;
  /** The calls that it was made within. */
  enclosing: RunningCall[];
}

/** A call of `use` or `warm` whose model cannot take it yet. */
export class WaitingCall {
  readonly request: CallRequest;
  readonly entered: Promise<RunningCall>;
  #resolve!: (call: RunningCall) => void;
  #reject!: (error: unknown) => void;
  readonly #deadline: Deadline;
  readonly #onAbort: () => void;
  readonly #model: () => LoadedModel | undefined;

  constructor(request: CallRequest, model: () => LoadedModel | undefined, giveUp: (why: 'timeout' | 'abort') => void) {
    const { options, enclosing } = request;
    this.request = request;
    this.#model = model;
    this.entered = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#deadline = new Deadline(() => giveUp('timeout'));
    this.#deadline.setWithin(options.timeoutMs ?? Infinity);
    this.#onAbort = () => giveUp('abort');
    options.signal?.addEventListener('abort', this.#onAbort);
    for (const outer of enclosing) outer.waitsFor = (outer.waitsFor ?? new Set()).add(model);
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
    const { options, enclosing } = this.request;
    this.#deadline.cancel();
    options.signal?.removeEventListener('abort', this.#onAbort);
    for (const outer of enclosing) outer.waitsFor?.delete(this.#model);
  }
}
