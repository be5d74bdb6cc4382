import { Deadline } from '../leases/index';
import type { LoadedModel } from './loaded-model';
import type { NestedWait, RunningCall } from './nested-calls';
import type { LoadReason, UseOptions } from './types';

export interface CallRequest {
  reason: LoadReason;
  options: UseOptions;
  /** The calls that it was made within. */
  enclosing: RunningCall[];
}

interface Owner {
  model: NestedWait['model'];
  /** The cache's list. A nested call is in it while it waits. */
  nestedWaits: Set<NestedWait>;
  giveUp(why: 'timeout' | 'abort'): void;
}

/** A call of `use` or `warm` whose model cannot take it yet. */
export class WaitingCall implements NestedWait {
  readonly request: CallRequest;
  readonly enclosing: RunningCall[];
  readonly model: NestedWait['model'];
  readonly entered: Promise<RunningCall>;
  #resolve!: (call: RunningCall) => void;
  #reject!: (error: unknown) => void;
  readonly #deadline: Deadline;
  readonly #onAbort: () => void;
  readonly #nestedWaits: Set<NestedWait>;

  constructor(request: CallRequest, { model, nestedWaits, giveUp }: Owner) {
    const { options, enclosing } = request;
    this.request = request;
    this.enclosing = enclosing;
    this.model = model;
    this.entered = new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
    this.#deadline = new Deadline(() => giveUp('timeout'));
    this.#deadline.setWithin(options.timeoutMs ?? Infinity);
    this.#onAbort = () => giveUp('abort');
    options.signal?.addEventListener('abort', this.#onAbort);
    this.#nestedWaits = nestedWaits;
    if (enclosing.length > 0) nestedWaits.add(this);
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
    this.request.options.signal?.removeEventListener('abort', this.#onAbort);
    this.#nestedWaits.delete(this);
  }
}
