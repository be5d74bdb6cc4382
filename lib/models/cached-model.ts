// One defined model: its waiting calls, and the loads that they cause.
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../errors';
import { cacheClosed, callTimedOut } from './failures';
import { LearntVram } from './learnt-vram';
import { type Demand, Load } from './load/load';
import { type CacheContext, LoadedModel, type RunningCall } from './loaded-model';
import type { ModelSettings } from './options';
import type { ModelState, ModelStatus, UseOptions } from './types';
import { WaitingCall } from './waiting-call';

/** The last call to give up waits this long for its load to end, so that it usually finds the lease freed. */
const CLEAN_UP_MS = 250;

const STATES = {
  open: 'loaded',
  yielding: 'draining',
  leaving: 'draining',
  unloading: 'unloading',
  unloaded: 'unloaded',
} as const;

const HOLD_UPS: Record<ModelState, string> = {
  unloaded: 'it was not loaded',
  waiting: 'it had no room yet',
  loading: 'it was still loading',
  loaded: 'it had only just loaded',
  draining: 'it was finishing its calls, to be unloaded',
  unloading: 'it was being unloaded',
};

export class CachedModel {
  readonly #name: string;
  readonly #settings: ModelSettings;
  readonly #context: CacheContext;
  readonly #learnt: LearntVram | undefined;
  readonly #waiting = new Set<WaitingCall>();
  /** There is never both a load and a loaded model. */
  #load: Load | undefined;
  #loadEnded: Promise<void> | undefined;
  #loaded: LoadedModel | undefined;
  #loads = 0;

  constructor(name: string, settings: ModelSettings, context: CacheContext) {
    this.#name = name;
    this.#settings = settings;
    this.#context = context;
    if (settings.vram === 'auto') this.#learnt = new LearntVram(name, settings, context);
  }

  /** Undefined if the call has to wait. */
  enter(enclosing: RunningCall[]): LoadedModel | undefined {
    return this.#loaded?.admits(enclosing) ? this.#loaded.enter() : undefined;
  }

  waitToEnter(options: UseOptions, enclosing: RunningCall[]): Promise<LoadedModel> {
    const call: WaitingCall = new WaitingCall(options, enclosing, (why) => void this.#giveUp(call, why));
    this.#waiting.add(call);
    const load = this.#load;
    if (load && !load.lease && this.#priorityOf(call) > load.demand.priority) load.cancel(); // to ask again, further ahead
    if (!load && !this.#loaded) this.#advance();
    return call.entered;
  }

  async unload(): Promise<void> {
    if (this.#load?.lease) await this.#loadEnded;
    await this.#loaded?.unload();
  }

  async close(): Promise<void> {
    this.#reject(() => true, cacheClosed());
    this.#load?.cancel();
    if (this.#load) await this.#loadEnded;
    await this.#loaded?.unload();
  }

  status(): ModelStatus {
    const lease = this.#loaded?.instance.lease ?? this.#load?.lease;
    return {
      name: this.#name,
      state: this.#state,
      pinned: this.#settings.pinned ?? false,
      inUse: this.#loaded?.inUse ?? 0,
      waiting: this.#waiting.size,
      loads: this.#loads,
      leaseId: lease?.id ?? null,
      vramBytes: lease?.vramBytes ?? null,
      devices: lease?.devices.map(({ index }) => index) ?? [],
      reason: (!lease && this.#load?.reason) || null,
    };
  }

  get #state(): ModelState {
    if (this.#load) return this.#load.lease ? 'loading' : 'waiting';
    return STATES[this.#loaded?.phase ?? 'unloaded'];
  }

  #priorityOf({ options }: WaitingCall): number {
    return options.priority ?? this.#settings.priority ?? 0;
  }

  /** Lets in all waiting calls that the model takes, as one batch, or else starts its load. */
  #advance(): void {
    if (this.#loaded?.phase === 'unloaded') this.#loaded = undefined;
    const loaded = this.#loaded;
    if (!loaded) {
      if (!this.#load && this.#waiting.size > 0) this.#loadEnded = this.#runLoad();
      return;
    }
    for (const call of this.#waiting) {
      if (!loaded.admits(call.enclosing)) continue;
      this.#waiting.delete(call);
      call.enter(loaded);
    }
  }

  #demand(): Demand {
    const calls = [...this.#waiting];
    return {
      priority: calls.reduce((highest, call) => Math.max(highest, this.#priorityOf(call)), -Infinity),
      hasOwnTimeout: calls.every(({ options }) => options.timeoutMs !== undefined),
      isNested: calls.some(({ enclosing }) => enclosing.length > 0),
    };
  }

  async #runLoad(): Promise<void> {
    const load = new Load(this.#name, this.#settings, this.#demand(), this.#context);
    this.#load = load;
    try {
      const { instance, loadMs } = await load.run(this.#learnt, {
        onEvict: () => this.#loaded?.leave(),
        onWanted: () => {
          this.#loaded?.onWanted();
          this.#advance();
        },
      });
      const owner = { name: this.#name, pinned: this.#settings.pinned ?? false, onChange: () => this.#advance() };
      this.#loaded = new LoadedModel(instance, loadMs, owner, this.#context);
      this.#loads++;
    } catch (error) {
      // Calls that came after a load was cancelled get a new one. So do those that outlast the pool's time-out.
      const isPoolsTimeout = codeOf(error) === 'ACQUIRE_TIMEOUT';
      if (!load.isCancelled) this.#reject(({ options }) => !isPoolsTimeout || options.timeoutMs === undefined, error);
    }
    this.#load = undefined;
    this.#advance();
  }

  #reject(which: (call: WaitingCall) => boolean, error: unknown): void {
    for (const call of this.#waiting) if (which(call) && this.#waiting.delete(call)) call.reject(error);
  }

  async #giveUp(call: WaitingCall, why: 'timeout' | 'abort'): Promise<void> {
    const { signal, timeoutMs = Infinity } = call.options;
    const { state, reason } = this.status();
    const holdUp = reason ? `${HOLD_UPS[state]} (${reason})` : HOLD_UPS[state];
    const load = this.#load;
    const error = why === 'abort' ? signal?.reason : callTimedOut(this.#name, timeoutMs, holdUp, load?.output ?? null);
    call.stopWaiting();
    this.#waiting.delete(call);
    if (load && this.#waiting.size === 0) {
      load.cancel();
      await Promise.race([this.#loadEnded, sleep(CLEAN_UP_MS)]);
    }
    call.reject(error);
  }
}
