// One defined model: its waiting calls, and the loads that they cause.
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf } from '../errors';
import type { CacheContext } from './context';
import { cacheClosed, callTimedOut, modelRemoved, noCallCanEnd } from './failures';
import { LearntVram } from './learnt-vram';
import { type Demand, Load } from './load/load';
import { LoadedModel } from './loaded-model';
import { type CallOutcome, modelsBlockedBy, type RunningCall, stillRunning, stuckWaits } from './nested-calls';
import type { ModelSettings } from './options';
import type { ModelState, ModelStatus } from './types';
import { type CallRequest, WaitingCall } from './waiting-call';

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
  loaded: 'it was running as many calls as its concurrency allows',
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
  enter(request: CallRequest): RunningCall | undefined {
    return this.#takes(request) ? this.#loaded?.enter() : undefined;
  }

  waitToEnter(request: CallRequest): Promise<RunningCall> {
    const call: WaitingCall = new WaitingCall(request, {
      model: () => this.#loaded,
      nestedWaits: this.#context.nestedWaits,
      giveUp: (why) => void this.#giveUp(call, why),
    });
    this.#waiting.add(call);
    const load = this.#load;
    if (isNested(call)) {
      // This model looks first, so that of calls which wait for each other, the newest is the one refused.
      this.advance();
      this.#context.onChange();
    } else if (load ? this.#priorityOf(call) > load.demand.priority : !this.#loaded) this.advance();
    return call.entered;
  }

  exit(call: RunningCall, outcome: CallOutcome): void {
    call.loaded.exit(call, outcome);
    if (this.#waiting.size > 0) this.advance();
  }

  /** Lets in the waiting calls that the model takes, as one batch, or else starts its load. */
  advance(): void {
    if (this.#loaded?.phase === 'unloaded') this.#loaded = undefined;
    const loaded = this.#loaded;
    if (loaded) this.#admit(loaded);
    else if (this.#load) this.#reviseDemand(this.#load);
    else if (this.#waiting.size > 0) this.#loadEnded = this.#runLoad();
  }

  async unload(): Promise<void> {
    if (this.#load?.lease) await this.#loadEnded;
    await this.#loaded?.unload('requested');
  }

  async close(reason: 'closed' | 'removed'): Promise<void> {
    this.#reject(() => true, reason === 'closed' ? cacheClosed() : modelRemoved(this.#name));
    this.#load?.cancel();
    if (this.#load) await this.#loadEnded;
    await this.#loaded?.unload(reason);
  }

  status(): ModelStatus {
    const lease = this.#loaded?.instance.lease ?? this.#load?.lease;
    return {
      name: this.#name,
      state: this.#state,
      pinned: this.#settings.pinned ?? false,
      inUse: this.#loaded?.calls.size ?? 0,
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

  #admit(loaded: LoadedModel): void {
    for (const call of this.#waiting) {
      if (!this.#takes(call.request)) continue;
      this.#waiting.delete(call);
      call.enter(loaded);
    }
    const { nestedWaits } = this.#context;
    if (nestedWaits.size === 0) return;
    const stuck = stuckWaits([...nestedWaits]);
    // Refusing one call lets the calls that it was made within end, which brings us here again.
    const latest = [...this.#waiting].findLast((call) => stuck.includes(call));
    if (latest) this.#reject((call) => call === latest, noCallCanEnd(this.#name, loaded.calls.size));
  }

  /** `warm` runs nothing, so it needs no place among the running calls. */
  #takes({ reason, enclosing }: CallRequest): boolean {
    const loaded = this.#loaded;
    if (!loaded?.admits(enclosing)) return false;
    return reason === 'warm' || !loaded.isFull;
  }

  #priorityOf({ request }: WaitingCall): number {
    return request.options.priority ?? this.#settings.priority ?? 0;
  }

  #demand(): Demand {
    const calls = [...this.#waiting];
    const blocked = modelsBlockedBy(calls, [...this.#context.nestedWaits]);
    return {
      priority: calls.reduce((highest, call) => Math.max(highest, this.#priorityOf(call)), -Infinity),
      hasOwnTimeout: calls.every(({ request }) => request.options.timeoutMs !== undefined),
      blockedIds: [...blocked].map(({ instance }) => instance.lease.id).sort(),
    };
  }

  /** A load that still waits for room is asked for again if its priority has risen, or other models now wait for it. */
  #reviseDemand(load: Load): void {
    if (!load.lease && this.#isOutdated(load)) load.cancel();
  }

  #isOutdated({ demand }: Load): boolean {
    const { priority, blockedIds } = this.#demand();
    return priority > demand.priority || blockedIds.join() !== demand.blockedIds.join();
  }

  async #runLoad(): Promise<void> {
    const [first] = this.#waiting;
    const load = new Load(this.#name, this.#settings, this.#demand(), this.#context);
    this.#load = load;
    try {
      const { instance, loadMs } = await load.run(this.#learnt, {
        onEvict: () => this.#loaded?.leaveIfIdle('evicted'),
        onWanted: () => this.#loaded?.onWanted(),
      });
      this.#loaded = new LoadedModel(this.#name, this.#settings, instance, loadMs, this.#context);
      this.#loads++;
      this.#context.emit('load', { name: this.#name, reason: first?.request.reason ?? 'call', loadMs });
    } catch (error) {
      // Calls that wait after a load was cancelled get a new one.
      if (!load.isCancelled) this.#onLoadFailed(load, error);
    }
    this.#load = undefined;
    this.#context.onChange();
  }

  /** Rejects the calls that the failure is about. The others get a new load. */
  #onLoadFailed(load: Load, error: unknown): void {
    const code = codeOf(error);
    if (code === 'ACQUIRE_TIMEOUT') this.#reject(({ request }) => request.options.timeoutMs === undefined, error);
    else if (code === 'NESTED_DEADLOCK') {
      const latest = !this.#isOutdated(load) && [...this.#waiting].findLast(isNested);
      this.#reject((call) => call === latest, error);
    } else if (this.#waiting.size > 0) this.#reject(() => true, error);
    else this.#context.warn({ code: code ?? 'LOAD_FAILED', message: messageOf(error) });
  }

  #reject(which: (call: WaitingCall) => boolean, error: unknown): void {
    for (const call of this.#waiting) if (which(call) && this.#waiting.delete(call)) call.reject(error);
  }

  async #giveUp(call: WaitingCall, why: 'timeout' | 'abort'): Promise<void> {
    const { signal, timeoutMs = Infinity } = call.request.options;
    const { state, reason } = this.status();
    const holdUp = reason ? `${HOLD_UPS[state]} (${reason})` : HOLD_UPS[state];
    const load = this.#load;
    const error = why === 'abort' ? signal?.reason : callTimedOut(this.#name, timeoutMs, holdUp, load?.output ?? null);
    call.stopWaiting();
    this.#waiting.delete(call);
    if (load && this.#waiting.size === 0 && !(load.lease && this.#settings.finishLoads)) {
      load.cancel();
      await Promise.race([this.#loadEnded, sleep(CLEAN_UP_MS)]);
    } else if (isNested(call)) this.#context.onChange();
    call.reject(error);
  }
}

const isNested = ({ enclosing }: WaitingCall) => stillRunning(enclosing).length > 0;
