// The implementation of a pool, which connects the ledger, the scheduler and the sampler. lib/pool.ts is the public
// class.
import { emitWarning, VramkitError, type Warning } from '../errors';
import { callback } from '../options/check';
import { defaultProbe } from '../probe/index';
import type { Device, Snapshot } from '../probe/types';
import { systemClock } from '../process/index';
import { marginOn } from './decide/margin';
import { outOfServiceNotices } from './decide/notices';
import { readHost, thisProcess } from './host-state';
import { Evictions } from './job/evictions';
import type { HeldLease, LeaseContext } from './job/lease';
import { Sampler } from './job/sampler';
import type { Terms } from './job/terms';
import { hostLedger, processLedger } from './ledger/open';
import type { LeasableDevice } from './model/devices';
import { newId } from './model/id';
import { namedDevices, noDevices, poolDevices } from './model/selection';
import { type CheckedRequest, checkPoolOptions, checkRequest, type PoolSettings } from './options';
import { type Origin, poolMargin } from './queue/claims';
import { withinLease } from './queue/enclosing';
import { Scheduler } from './queue/scheduler';
import { withCounts } from './report/counted';
import { type Rooms, roomsIn } from './report/room';
import { statusOf } from './report/status';
import { type PoolListeners, Reporter } from './reporter';
import { checkCombination, type PoolRequest, takeLease } from './take-lease';
import type { Lease, LeaseRequest, PoolOptions, PoolStatus } from './types';

const DEFAULT_POLL_MS = 1000;
const MOST_WARNINGS = 100;
const DRAIN_CHECK_MS = 20;

/**
 * Wraps `onWarning` so that it gets each message once. Only the latest messages are remembered, which bounds the memory
 * used.
 */
function eachOnce(onWarning: (warning: Warning) => void): (warning: Warning) => void {
  const said = new Set<string>();
  return (warning) => {
    const isNew = !said.delete(warning.message);
    said.add(warning.message);
    if (said.size > MOST_WARNINGS) said.delete(said.values().next().value as string);
    if (isNew) onWarning(warning);
  };
}

const poolClosed = () =>
  new VramkitError('POOL_CLOSED', 'the pool has been closed or drained, and takes no more requests.');

/** The functions that `GpuPool` supplies to a pool. The command line supplies none. */
interface PoolHooks {
  emit?: PoolListeners['emit'];
  /** Implements `lease.spawn`. */
  spawnUnder?: LeaseContext['spawnUnder'];
}

/**
 * Whether `pool.drain` waits for this lease. It does not wait for a resident or idle lease, which would not end by
 * itself.
 */
const isRunningWork = ({ entry }: HeldLease) => entry !== undefined && !entry.resident && entry.idleSince === null;

const stopPrograms = ({ commands }: HeldLease) => Promise.all([...commands].map((command) => command.stop()));

export async function openPool(options?: PoolOptions, signal?: AbortSignal, hooks: PoolHooks = {}): Promise<OpenPool> {
  const settings = checkPoolOptions(options, 'options');
  const probe = settings.probe ?? defaultProbe();
  return new OpenPool(settings, probe, await probe.snapshot({ signal }), hooks);
}

export class OpenPool {
  readonly devices: Device[];
  readonly firstSnapshot: Snapshot;
  readonly settings: PoolSettings;
  readonly warn: (warning: Warning) => void;
  readonly #id = newId();
  readonly #leasable: LeasableDevice[];
  readonly #context: LeaseContext;
  readonly #listeners: PoolListeners;
  #closed = false;
  /** `drain` has stopped the pool's programs, so no new program may start. */
  isDrained = false;

  constructor(settings: PoolSettings, probe: LeaseContext['probe'], firstSnapshot: Snapshot, hooks: PoolHooks) {
    const { scope = 'auto', pollIntervalMs = DEFAULT_POLL_MS } = settings;
    const onWarning = (warning: Warning) => {
      // If `onWarning` rejects, there is nowhere to report that. So we fail the waiting requests, as we do when it
      // throws.
      Promise.resolve((settings.onWarning ?? emitWarning)(warning)).catch((error) => {
        if (!this.#context?.scheduler.refuseAll(error)) throw error;
      });
    };
    const warn = eachOnce(onWarning);
    this.#listeners = { emit: hooks.emit ?? (() => {}), onWarning };
    this.firstSnapshot = firstSnapshot;
    this.settings = settings;
    this.warn = warn;
    this.#leasable = poolDevices(firstSnapshot, settings.devices, warn);
    this.devices = this.#leasable.map(({ device }) => structuredClone(device));
    for (const notice of outOfServiceNotices(this.#leasable)) warn(notice);

    const poolId = this.#id;
    const isPrivate = scope === 'process' || (scope === 'auto' && settings.probe !== undefined);
    const ledger = isPrivate ? processLedger(probe) : hostLedger(firstSnapshot.simulated, { poolId, warn });
    const host = { ledger, probe, observer: thisProcess(settings.settleMs) };
    const sampler = new Sampler(host);
    const scheduler = new Scheduler({
      ...host,
      poolId,
      firstSnapshot,
      pollIntervalMs,
      maxWaiting: settings.maxWaiting,
      warn,
      onState: (state) => {
        sampler.note(state);
        const ours = state.devices.filter(({ id }) => this.#leasable.some((device) => device.id === id));
        for (const notice of outOfServiceNotices(ours)) warn(notice);
      },
    });
    this.#context = {
      ...host,
      settings,
      warn,
      scheduler,
      sampler,
      evictions: new Evictions(ledger),
      held: new Set(),
      spawnUnder: hooks.spawnUnder,
    };
  }

  async acquire(request?: LeaseRequest, terms: Terms = {}): Promise<Lease> {
    return (await this.hold(request, 'acquire', terms)).lease;
  }

  async use<T>(request: LeaseRequest | undefined, job: (lease: Lease) => T | Promise<T>): Promise<T> {
    callback()(job, 'job');
    const held = await this.hold(request, 'use', {});
    try {
      const result = await withinLease(held.lease.id, () => job(held.lease));
      held.outcome = 'succeeded';
      return result;
    } catch (error) {
      held.outcome = 'failed';
      // Stop the lease's programs, or the rest of a broken pipeline could wait for input for ever.
      if (held.commands.size > 0) await stopPrograms(held);
      throw error;
    } finally {
      if (held.commands.size > 0) held.releaseAfterJob();
      else held.release();
    }
  }

  async status(): Promise<PoolStatus> {
    return withCounts(statusOf(await readHost(this.#context)));
  }

  /** The room on each device, less the pool's margin. The caller subtracts `allowedForBytes` of that margin itself. */
  async measureRoom(allowedForBytes = 0): Promise<Rooms> {
    const margin = poolMargin(this.#context.settings, this.#context.observer);
    const state = await readHost(this.#context, { waiters: false });
    return roomsIn(state, this.#leasable, (offer) =>
      Math.max(0, marginOn(offer, margin, offer.holders) - allowedForBytes),
    );
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#context.scheduler.refuseAll(poolClosed());
    for (const held of [...this.#context.held]) {
      // A lease from `spawn` is released when its job ends anyway.
      if (held.grant.entry.takenBy === 'spawn') held.onPoolClosed?.();
      else held.releaseAfterJob();
    }
  }

  /** Implements `pool.drain`. It also waits for the promises in `closing`, such as those of model caches. */
  async drain(timeoutMs: number, closing: Promise<unknown>[], clock = systemClock): Promise<void> {
    const { scheduler, held: leases } = this.#context;
    this.#closed = true;
    // A request to enlarge a lease is not refused, because it belongs to work that is already running.
    scheduler.refuseAll(poolClosed(), ({ growth }) => growth === null);
    const dueAtMs = clock.now() + timeoutMs;
    let isClosing = true;
    void Promise.allSettled(closing).then(() => {
      isClosing = false;
    });
    while ((isClosing || [...leases].some(isRunningWork)) && clock.now() < dueAtMs) await clock.sleep(DRAIN_CHECK_MS);

    this.isDrained = true;
    await this.close();
    const stopAll = async (held: HeldLease) => {
      await stopPrograms(held);
      if (held.grant.entry.takenBy === 'spawn') await held.follow();
      else held.releaseAfterJob();
    };
    await Promise.all([...leases].map(stopAll));
  }

  /** Changes the priority of a job's request, if that request is waiting. */
  setPriority(jobId: string, priority: number): void {
    this.#context.scheduler.setPriority(jobId, priority);
  }

  /** Throws `POOL_CLOSED` if the pool has been closed. */
  checkOpen(): void {
    if (this.#closed) throw poolClosed();
  }

  /** The pool's devices, narrowed to those that a request names. */
  devicesNamed(names: LeaseRequest['devices']): LeasableDevice[] {
    const wanted = names ? namedDevices(this.firstSnapshot, this.#leasable, names) : this.#leasable;
    if (wanted.length > 0) return wanted;
    throw noDevices(this.firstSnapshot, { devices: names, "the pool's devices": this.#context.settings.devices });
  }

  /** Waits for a lease. `job` is given only when the lease is for starting a command. */
  async hold(
    given: LeaseRequest | undefined,
    takenBy: Origin['takenBy'],
    terms: Terms,
    job?: Pick<PoolRequest, 'wanted' | 'resizer'>,
  ): Promise<HeldLease> {
    const request = checkRequest(given, 'request');
    checkCombination(request, takenBy);
    const reporter = new Reporter(request, this.#listeners);
    try {
      this.checkOpen();
      request.signal?.throwIfAborted();
      const { wanted = this.devicesNamed(request.devices), resizer } = job ?? {};
      const poolRequest = {
        request,
        poolId: this.#id,
        takenBy,
        terms,
        wanted,
        resizer,
        driver: this.firstSnapshot,
        reporter,
      };
      return await takeLease(poolRequest, this.#context);
    } catch (error) {
      reporter.refused(error);
      throw error;
    }
  }

  /** Emits `refuse` for a request that was rejected before `hold` was called. */
  reportRefusal(request: CheckedRequest, error: unknown): void {
    new Reporter(request, this.#listeners).refused(error);
  }
}
