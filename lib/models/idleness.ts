// Whether a loaded model is idle, and what follows from how long it has been: it goes cold, and then it expires.
import { messageOf } from '../errors';
import { Deadline, setEvictionStage } from '../leases/index';
import type { CacheContext } from './context';
import { busyFailed } from './failures';
import type { Used } from './idle-delay';
import type { Instance } from './load/instance';
import { DEFAULT_KEEP_PRIORITY_MS, type ModelSettings } from './options';

/** How often a model that says it is busy is asked again. */
const ASK_AGAIN_MS = 250;

interface IdleModel {
  name: string;
  settings: ModelSettings;
  instance: Instance;
  /** It has no running call, and is not being unloaded. */
  isAtRest(): boolean;
  /** It has been idle for its `idleTtlMs`. */
  onExpired(): void;
}

export class Idleness implements Used {
  lastUsedAtMs = performance.now();
  /** No call runs, and the definition's `busy` has said that the model has no other work. */
  isIdle = false;
  readonly #model: IdleModel;
  readonly #context: CacheContext;
  readonly #cold: Deadline;
  readonly #expiry: Deadline;
  #isAsking = false;

  constructor(model: IdleModel, context: CacheContext) {
    this.#model = model;
    this.#context = context;
    this.#cold = new Deadline(() => setEvictionStage(model.instance.lease, 'cold'), { ref: false });
    this.#expiry = new Deadline(() => this.#checkExpiry(), { ref: false });
  }

  markIdle(): void {
    if (this.isIdle || !this.#model.isAtRest()) return;
    if (this.#model.settings.busy) void this.#markIdleAfterOwnWork();
    else this.#set(true);
  }

  markInUse(): void {
    if (this.isIdle) this.#set(false);
  }

  /** Whether it is still idle. Work that no call shows can begin at any time, so this is asked before an unload. */
  async confirm(): Promise<boolean> {
    if (!(await this.#hasOwnWork())) return this.isIdle;
    this.markInUse();
    this.markIdle();
    return false;
  }

  stopTimers(): void {
    this.#cold.cancel();
    this.#expiry.cancel();
  }

  async #markIdleAfterOwnWork(): Promise<void> {
    if (this.#isAsking) return;
    this.#isAsking = true;
    while (this.#model.isAtRest()) {
      const usedAtMs = this.lastUsedAtMs;
      if (await this.#hasOwnWork()) await this.#context.clock.sleep(ASK_AGAIN_MS, { ref: false });
      // A call that came and went while the answer was on its way may have left work behind.
      else if (usedAtMs === this.lastUsedAtMs) break;
    }
    this.#isAsking = false;
    if (this.#model.isAtRest()) this.#set(true);
  }

  async #hasOwnWork(): Promise<boolean> {
    const { name, settings, instance } = this.#model;
    try {
      if (!(await settings.busy?.(instance.model))) return false;
    } catch (error) {
      this.#context.warn(busyFailed(name, error));
      return false;
    }
    this.lastUsedAtMs = performance.now();
    return true;
  }

  #msUntilIdleFor(ms = Infinity): number {
    return this.lastUsedAtMs + ms - performance.now();
  }

  /** Node's timers can fire a little early. */
  #checkExpiry(): void {
    const leftMs = this.#msUntilIdleFor(this.#model.settings.idleTtlMs);
    if (leftMs > 0) this.#expiry.setWithin(leftMs);
    else this.#model.onExpired();
  }

  #set(idle: boolean): void {
    const { settings, instance } = this.#model;
    const { pinned, keepPriorityMs = DEFAULT_KEEP_PRIORITY_MS } = settings;
    this.isIdle = idle;
    if (pinned) return;
    if (idle) {
      this.#cold.setWithin(this.#msUntilIdleFor(keepPriorityMs));
      this.#expiry.setWithin(this.#msUntilIdleFor(settings.idleTtlMs));
    } else {
      this.stopTimers();
      setEvictionStage(instance.lease, undefined);
    }
    instance.lease.setIdle(idle).catch((error: unknown) => {
      this.#context.warn({ code: 'LEDGER_UNAVAILABLE', message: messageOf(error) });
    });
  }
}
