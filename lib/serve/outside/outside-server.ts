// A server that runs already, as a model of the cache: its lease is taken for a request, and ends when it has unloaded.
import { codeOf, messageOf } from '../../errors';
import type { Clock } from '../../process/index';
import { formatDuration } from '../../text/quantities';
import type { Adapter } from './adapter';

/** How long a server that has no work may take to unload, and how long once vramkit is stopping. */
const UNLOAD_MS = 20_000;
const LAST_UNLOAD_MS = 3000;
const PAUSE_MS = 200;

/** A server that is not running has no memory. */
export const isDown = (error: unknown) => codeOf(error) === 'ECONNREFUSED';

export class OutsideServer {
  readonly adapter: Adapter;
  /** It had a model when its lease was granted. That memory counts as an outsider's, on top of the lease. */
  countsTwice = false;
  readonly #clock: Clock;
  #unloading: Promise<void> | undefined;
  #stoppedAtMs = Infinity;

  constructor(adapter: Adapter, clock: Clock) {
    this.adapter = adapter;
    this.#clock = clock;
  }

  /** The server loads by itself, for the first request. This only checks that it answers. */
  async load(): Promise<void> {
    // An unload that went on would take the model from under the request.
    await this.#unloading?.catch(() => {});
    this.countsTwice = await this.adapter.isLoaded();
  }

  /** A server that does not answer is not called busy: `unload` goes on asking it, for a limited time. */
  async isBusy(): Promise<boolean> {
    return this.#stoppedAtMs === Infinity && this.adapter.isBusy().catch(() => false);
  }

  /** Lets the server finish its work, tells it to unload, and resolves when it reports that it has. */
  unload(): Promise<void> {
    this.#unloading ??= this.#unload().finally(() => {
      this.#unloading = undefined;
    });
    return this.#unloading;
  }

  /** From now on its work is not waited for. It is not ours to stop, and goes on without us. */
  stop(): void {
    this.#stoppedAtMs = this.#clock.now();
  }

  async #unload(): Promise<void> {
    const { adapter } = this;
    for (let idleSinceMs = this.#clock.now(); ; await this.#clock.sleep(PAUSE_MS)) {
      let failure: unknown;
      try {
        if (await adapter.isBusy()) idleSinceMs = this.#clock.now();
        else if (await adapter.tellToUnload().then(async () => !(await adapter.isLoaded()))) return;
      } catch (error) {
        if (isDown(error)) return;
        failure = error;
      }
      const nowMs = this.#clock.now();
      if (nowMs > this.#stoppedAtMs + LAST_UNLOAD_MS) throw new Error('it is still at work, and is left running');
      if (nowMs <= idleSinceMs + UNLOAD_MS) continue;
      if (failure) throw new Error(messageOf(failure));
      adapter.acceptWhatStays?.();
      throw new Error(`it still has memory ${formatDuration(UNLOAD_MS)} after it was told to unload`);
    }
  }
}
