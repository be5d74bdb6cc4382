// One stay of a model in memory, from the end of its load to the release of its lease.
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, type VramkitError, type Warning } from '../errors';
import { LONGEST_TIMER_MS } from '../options/duration';
import type { GpuPool } from '../pool';
import { serverExited, unloadFailed } from './failures';
import type { IdleDelay, Used } from './idle-delay';
import type { Instance } from './load/instance';

/** How often a draining model checks that someone still waits. */
const REVIEW_MS = 250;

/** What all models of a cache share. */
export interface CacheContext {
  pool: GpuPool;
  idleTtlMs: number;
  backfillMs: number;
  idleDelay: IdleDelay;
  warn(warning: Warning): void;
}

export interface RunningCall {
  loaded: LoadedModel;
  ended: boolean;
}

export interface Owner {
  name: string;
  pinned: boolean;
  /** It may take calls that it held back, or has been unloaded. */
  onChange(): void;
}

export class LoadedModel implements Used {
  readonly instance: Instance;
  inUse = 0;
  lastUsedAtMs = performance.now();
  /** `yielding` may go back to `open`. `leaving` unloads once the running calls have ended. */
  phase: 'open' | 'yielding' | 'leaving' | 'unloading' | 'unloaded' = 'open';
  readonly #owner: Owner;
  readonly #context: CacheContext;
  /** A model serves for as long as it took to load, so that swaps under steady traffic take half the time at most. */
  readonly #yieldsFromMs: number;
  readonly #unloaded: Promise<VramkitError | undefined>;
  #settle!: (failure: VramkitError | undefined) => void;
  #isAwaited = false;
  #isIdle = false;
  #ttlTimer: NodeJS.Timeout | undefined;

  constructor(instance: Instance, loadMs: number, owner: Owner, context: CacheContext) {
    this.instance = instance;
    this.#owner = owner;
    this.#context = context;
    this.#yieldsFromMs = performance.now() + loadMs;
    this.#unloaded = new Promise((resolve) => {
      this.#settle = resolve;
    });
    // Closing the pool ends the lease of a model in this process.
    for (const event of [instance.lease.ended, instance.poolClosed]) void event?.then(() => this.leave());
    instance.onExit?.((how, lastOutput) => {
      if (this.#isGoing) return;
      void lastOutput.then((output) => context.warn(serverExited(owner.name, how, output)));
      void this.#unload();
    });
    context.idleDelay.add(this);
  }

  /** A call from within another cannot be held back if a drain waits for that other to end. */
  admits(enclosing: RunningCall[]): boolean {
    if (this.phase === 'open') return true;
    return !this.#isGoing && enclosing.some(({ loaded, ended }) => !ended && loaded.phase !== 'open');
  }

  enter(): this {
    this.inUse++;
    if (this.#isIdle) this.#setIdle(false);
    return this;
  }

  exit(): void {
    this.lastUsedAtMs = performance.now();
    if (--this.inUse > 0) return;
    this.instance.afterCall?.();
    if (this.phase === 'open') this.#context.idleDelay.add(this);
    else if (this.phase === 'yielding') this.markIdle();
    else void this.#unload();
  }

  markIdle(): void {
    if (this.inUse > 0 || this.#isIdle || this.#isGoing) return;
    this.#setIdle(true);
    if (!this.#ttlTimer && !this.#owner.pinned && this.#context.idleTtlMs !== Infinity) this.#checkTtl();
  }

  /** A waiter has long needed its room, and it has never been idle. */
  onWanted(): void {
    if (this.phase !== 'open' || performance.now() < this.#yieldsFromMs) return;
    void this.#yield();
    this.markIdle();
  }

  /** Takes no new call, and unloads after the last running one. */
  leave(): void {
    if (this.#isGoing) return;
    this.phase = 'leaving';
    if (this.inUse === 0) void this.#unload();
  }

  /** As `leave`, but a failure is the caller's, and no warning. */
  async unload(): Promise<void> {
    this.#isAwaited = true;
    this.leave();
    const failure = await this.#unloaded;
    if (failure) throw failure;
  }

  get #isGoing(): boolean {
    return this.phase === 'unloading' || this.phase === 'unloaded';
  }

  #setIdle(idle: boolean): void {
    this.#isIdle = idle;
    if (this.#owner.pinned) return;
    this.instance.lease.setIdle(idle).catch((error: unknown) => {
      if (this.phase === 'open') this.#context.warn({ code: 'LEDGER_UNAVAILABLE', message: messageOf(error) });
    });
  }

  #checkTtl(): void {
    this.#ttlTimer = undefined;
    if (!this.#isIdle) return;
    const leftMs = this.lastUsedAtMs + this.#context.idleTtlMs - performance.now();
    if (leftMs <= 0) this.leave();
    else this.#ttlTimer = setTimeout(() => this.#checkTtl(), Math.min(leftMs, LONGEST_TIMER_MS)).unref();
  }

  /**
   * Holds new calls back until it is evicted, or the waiter asks nobody any more. The pool evicts only when all in the
   * waiter's way are idle at once, which models that resumed meanwhile might never be.
   */
  async #yield(): Promise<void> {
    this.phase = 'yielding';
    let waiterId: string | null = null;
    while (this.phase === 'yielding') {
      const leases = await this.#context.pool.status().then(
        (status) => status.leases.filter(({ askedToLeaveFor }) => askedToLeaveFor !== null),
        () => [],
      );
      waiterId = leases.find(({ id }) => id === this.instance.lease.id)?.askedToLeaveFor ?? waiterId;
      if (leases.some(({ askedToLeaveFor }) => askedToLeaveFor === (waiterId ?? askedToLeaveFor)))
        await sleep(REVIEW_MS);
      else if (this.phase === 'yielding') this.phase = 'open';
    }
    this.#owner.onChange();
  }

  async #unload(): Promise<void> {
    if (this.#isGoing) return;
    this.phase = 'unloading';
    clearTimeout(this.#ttlTimer);
    let failure: VramkitError | undefined;
    try {
      await this.instance.unload();
    } catch (error) {
      failure = unloadFailed(this.#owner.name, error);
      if (!this.#isAwaited) this.#context.warn({ code: failure.code, message: failure.message });
    }
    this.phase = 'unloaded';
    this.#owner.onChange();
    this.#settle(failure);
  }
}
