// One stay of a model in memory, from the end of its load to the release of its lease.
import type { VramkitError } from '../errors';
import { setEvictionStage } from '../leases/index';
import type { CacheContext } from './context';
import { serverExited, serverUnhealthy, unloadFailed } from './failures';
import { awaitUnhealthy } from './health-watch';
import { Idleness } from './idleness';
import type { Instance } from './load/instance';
import type { CallOutcome, RunningCall } from './nested-calls';
import type { ModelSettings } from './options';
import type { UnloadReason } from './types';

/** How often a draining model checks that someone still waits. */
const REVIEW_MS = 250;

export class LoadedModel {
  readonly instance: Instance;
  readonly calls = new Set<RunningCall>();
  /**
   * `yielding` holds new calls back for another request, and goes back to `open` if that request leaves. `leaving` unloads
   * once the running calls have ended.
   */
  phase: 'open' | 'yielding' | 'leaving' | 'unloading' | 'unloaded' = 'open';
  readonly #name: string;
  readonly #settings: ModelSettings;
  readonly #context: CacheContext;
  readonly #idleness: Idleness;
  /** A model serves for as long as it took to load, so that swaps under steady traffic take half the time at most. */
  readonly #yieldsFromMs: number;
  readonly #unloaded: Promise<VramkitError | undefined>;
  #settle!: (failure: VramkitError | undefined) => void;
  #reason: UnloadReason | undefined;
  #isAwaited = false;
  #hasSucceeded = false;
  #lastCallFailed = false;

  constructor(name: string, settings: ModelSettings, instance: Instance, loadMs: number, context: CacheContext) {
    this.instance = instance;
    this.#name = name;
    this.#settings = settings;
    this.#context = context;
    this.#yieldsFromMs = performance.now() + loadMs;
    this.#unloaded = new Promise((resolve) => {
      this.#settle = resolve;
    });
    const isAtRest = () => this.calls.size === 0 && !this.#isGoing;
    const onExpired = () => void this.leaveIfIdle('idle');
    this.#idleness = new Idleness({ name, settings, instance, isAtRest, onExpired }, context);
    context.idleDelay.add(this.#idleness);
    // Closing the pool ends the lease of a model in this process.
    for (const event of [instance.lease.ended, instance.poolClosed]) void event?.then(() => this.leave('closed'));
    void this.#watchServer();
  }

  /** It runs as many calls as its `concurrency` allows. */
  get isFull(): boolean {
    return this.calls.size >= (this.#settings.concurrency ?? Infinity);
  }

  /** A draining model still takes a call from within another draining model, because the drain waits for that call. */
  admits(enclosing: RunningCall[]): boolean {
    if (this.phase === 'open') return true;
    return !this.#isGoing && enclosing.some(({ loaded, ended }) => !ended && loaded.phase !== 'open');
  }

  enter(): RunningCall {
    const call = { loaded: this, ended: false };
    this.calls.add(call);
    this.#idleness.markInUse();
    return call;
  }

  exit(call: RunningCall, outcome: CallOutcome): void {
    call.ended = true;
    this.calls.delete(call);
    this.#hasSucceeded ||= outcome === 'succeeded';
    this.#lastCallFailed = outcome === 'failed';
    this.#idleness.lastUsedAtMs = performance.now();
    if (this.calls.size > 0) return;
    if (this.#hasSucceeded) this.instance.afterSuccess?.();
    if (this.phase === 'open') this.#context.idleDelay.add(this.#idleness);
    else if (this.phase === 'yielding') this.#idleness.markIdle();
    else void this.#unload();
  }

  /** Another request has long needed its room, and it has not been idle in that time. */
  onWanted(): void {
    if (this.phase !== 'open' || performance.now() < this.#yieldsFromMs) return;
    void this.#yield();
    this.#idleness.markIdle();
  }

  async leaveIfIdle(reason: UnloadReason): Promise<void> {
    if (!this.#settings.busy || (await this.#idleness.confirm())) this.leave(reason);
  }

  /** Takes no new call, and unloads after the last running one. */
  leave(reason: UnloadReason): void {
    if (this.#isGoing) return;
    this.#reason ??= reason;
    this.phase = 'leaving';
    if (this.calls.size === 0) void this.#unload();
    else this.#context.onChange();
  }

  /** As `leave`, but it waits for the end, and a failure is thrown instead of given as a warning. */
  async unload(reason: UnloadReason): Promise<void> {
    this.#isAwaited = true;
    this.leave(reason);
    const failure = await this.#unloaded;
    if (failure) throw failure;
  }

  get #isGoing(): boolean {
    return this.phase === 'unloading' || this.phase === 'unloaded';
  }

  async #watchServer(): Promise<void> {
    const { onExit, checkHealth, output } = this.instance;
    const { warn, clock } = this.#context;
    onExit?.((how, lastOutput) => {
      if (this.#isGoing) return;
      void lastOutput.then((text) => warn(serverExited(this.#name, how, text)));
      this.#reason ??= 'exited';
      void this.#unload();
    });
    if (!checkHealth) return;
    const isWorking = () => !this.#idleness.isIdle && !this.#lastCallFailed;
    const server = { checkHealth, isWorking, isLoaded: () => !this.#isGoing };
    const failure = await awaitUnhealthy(server, clock);
    if (failure === null) return;
    warn(serverUnhealthy(this.#name, failure, output?.() ?? null));
    this.leave('unhealthy');
  }

  /**
   * Holds new calls back until it is evicted, or the waiter asks nobody any more. The pool evicts only when all in the
   * waiter's way are idle at once, which models that resumed meanwhile might never be.
   */
  async #yield(): Promise<void> {
    this.phase = 'yielding';
    this.#context.onChange();
    let waiterId: string | null = null;
    while (this.phase === 'yielding') {
      const leases = await this.#context.pool.status().then(
        (status) => status.leases.filter(({ askedToLeaveFor }) => askedToLeaveFor !== null),
        () => [],
      );
      waiterId = leases.find(({ id }) => id === this.instance.lease.id)?.askedToLeaveFor ?? waiterId;
      if (leases.some(({ askedToLeaveFor }) => askedToLeaveFor === (waiterId ?? askedToLeaveFor)))
        await this.#context.clock.sleep(REVIEW_MS);
      else if (this.phase === 'yielding') this.phase = 'open';
    }
    this.#context.onChange();
  }

  async #unload(): Promise<void> {
    if (this.#isGoing) return;
    this.phase = 'unloading';
    this.#idleness.stopTimers();
    // Waiters now count on this memory, and evict no other model however slow the unload is.
    setEvictionStage(this.instance.lease, 'leaving');
    let failure: VramkitError | undefined;
    try {
      await this.instance.unload();
    } catch (error) {
      failure = unloadFailed(this.#name, error);
      if (!this.#isAwaited) this.#context.warn({ code: failure.code, message: failure.message });
    }
    this.phase = 'unloaded';
    this.#context.emit('unload', { name: this.#name, reason: this.#reason ?? 'closed' });
    this.#context.onChange();
    this.#settle(failure);
  }
}
