// Sends one request's events and warnings to the pool's user, in the async context in which the request was made.
import { AsyncResource } from 'node:async_hooks';
import { VramkitError, type Warning } from '../errors';
import { advisesFlags } from '../text/advice';
import { printable } from '../text/printable';
import type { PoolEvents, ReleaseOutcome } from './events';
import type { CheckedRequest } from './options';
import type { Lease, LeaseEnd, Standing } from './types';

export interface PoolListeners {
  emit<Name extends keyof PoolEvents>(name: Name, ...event: PoolEvents[Name]): void;
  onWarning(warning: Warning): void;
}

export class Reporter {
  readonly #context = new AsyncResource('vramkit.request');
  readonly #listeners: PoolListeners;
  readonly #askedAtMs = performance.now();
  readonly #warned = new Set<string>();
  #about: { label: string | null; vramBytes: number | null };
  #leaseId = '';

  constructor({ label, vram }: CheckedRequest, listeners: PoolListeners) {
    this.#listeners = listeners;
    this.#about = { label: label ?? null, vramBytes: typeof vram === 'number' ? vram : null };
  }

  /** Runs one of the request's callbacks in the request's async context. */
  call<T>(callback: () => T): T {
    return this.#context.runInAsyncScope(callback);
  }

  waiting(standing: Standing): void {
    this.#emit('wait', { ...this.#about, ...standing });
  }

  refused(error: unknown): void {
    const code = error instanceof VramkitError ? error.code : null;
    this.#emit('refuse', { ...this.#about, waitedMs: this.#waitedMs, error, code });
  }

  granted({ id: leaseId, devices, vramBytes }: Lease): void {
    this.#leaseId = leaseId;
    this.#about = { ...this.#about, vramBytes: vramBytes || this.#about.vramBytes };
    this.#emit('grant', { ...this.#about, waitedMs: this.#waitedMs, leaseId, devices });
  }

  released(end: LeaseEnd, outcome: ReleaseOutcome): void {
    if (this.#leaseId) this.#emit('release', { ...this.#about, ...end, leaseId: this.#leaseId, outcome });
  }

  /**
   * Gives a warning about the job, once. In the library, where one process has many jobs, the message names the job.
   */
  readonly warn = ({ code, message }: Warning): void => {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    const { label } = this.#about;
    const name = label ? `"${printable(label)}" (lease ${this.#leaseId})` : `lease ${this.#leaseId}`;
    this.call(() => this.#listeners.onWarning({ code, message: advisesFlags() ? message : `${name}: ${message}` }));
  };

  get #waitedMs(): number {
    return performance.now() - this.#askedAtMs;
  }

  /**
   * A listener may call back into the pool, so it runs in a microtask, after the pool has finished its current step.
   */
  #emit<Name extends keyof PoolEvents>(name: Name, ...event: PoolEvents[Name]): void {
    this.call(() => queueMicrotask(() => this.#listeners.emit(name, ...event)));
  }
}
