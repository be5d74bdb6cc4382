import type { HostState } from '../decide/state';
import { type Host, readHost } from '../host-state';
import { ProcessCache } from './process-cache';

const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 250;
/** Readings may take up no more than this share of the time, down to one in 2 s. nvidia-smi is slow. */
const DUTY = 0.1;
const SLOWEST_PAUSE_MS = 2000;

export interface SampleListener {
  onState(state: HostState): void;
  onFailure(error: unknown): void;
}

/** Reads the host a few times a second, once for all of a pool's leases. It keeps no process alive between readings. */
export class Sampler {
  readonly #host: Host;
  readonly #listeners = new Set<SampleListener>();
  #run: { stop: AbortController; release(): void; timer?: NodeJS.Timeout } | undefined;
  #pauseMs = FIRST_PAUSE_MS;

  constructor(host: Host) {
    this.#host = host;
  }

  add(listener: SampleListener): void {
    this.#listeners.add(listener);
    this.#pauseMs = FIRST_PAUSE_MS;
    if (this.#run) return;
    this.#run = { stop: new AbortController(), release: this.#host.ledger.retain() };
    this.#schedule(this.#pauseMs);
  }

  delete(listener: SampleListener): void {
    if (!this.#listeners.delete(listener) || this.#listeners.size > 0) return;
    clearTimeout(this.#run?.timer);
    this.#run?.stop.abort();
    this.#run?.release();
    this.#run = undefined;
  }

  #schedule(pauseMs: number): void {
    const run = this.#run;
    if (run) run.timer = setTimeout(() => void this.#sample(run.stop.signal), pauseMs).unref();
  }

  async #sample(signal: AbortSignal): Promise<void> {
    const startedAt = performance.now();
    const result = await readHost(this.#host, { waiters: false, signal }).then(
      (state) => ({ state }),
      (error: unknown) => ({ error }),
    );
    if (signal.aborted) return;
    this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    this.#schedule(Math.max(this.#pauseMs, Math.min((performance.now() - startedAt) / DUTY, SLOWEST_PAUSE_MS)));
    if ('state' in result) ProcessCache.of(this.#host).learn(this.#host, result.state);
    for (const listener of [...this.#listeners]) {
      if ('state' in result) listener.onState(result.state);
      else listener.onFailure(result.error);
    }
  }
}
