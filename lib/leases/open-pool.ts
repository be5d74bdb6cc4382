// Puts a pool together from its parts. lib/pool.ts is its public face.
import { emitWarning, VramkitError, type Warning } from '../errors';
import { callback } from '../options/check';
import { defaultProbe } from '../probe/index';
import type { Device, Snapshot } from '../probe/types';
import { marginOn } from './decide/margin';
import { numberingNotice, outOfServiceNotices, outsiderNotices } from './decide/notices';
import { readHost, thisProcess } from './host-state';
import { isNamedByIndex } from './job/environment';
import { Evictions } from './job/evictions';
import { HeldLease, type LeaseContext } from './job/lease';
import { limitWish } from './job/limit';
import { Sampler } from './job/sampler';
import { evictionOf, type Terms } from './job/terms';
import { hostLedger, processLedger } from './ledger/open';
import type { LeasableDevice } from './model/devices';
import { newId } from './model/id';
import { namedDevices, noDevices, poolDevices } from './model/selection';
import { checkPoolOptions, checkRequest, type PoolSettings } from './options';
import { callerPids, inheritedLeases, newWaiter, type Origin, poolMargin } from './queue/claims';
import { enclosingLeaseIds, withinLease } from './queue/enclosing';
import type { Resizer } from './queue/pending-request';
import { Scheduler } from './queue/scheduler';
import { withCounts } from './report/counted';
import { type Rooms, roomsIn } from './report/room';
import { statusOf } from './report/status';
import type { Lease, LeaseRequest, PoolOptions, PoolStatus } from './types';
import { levelsFor } from './usage/card-level';

const DEFAULT_POLL_MS = 1000;
const MOST_WARNINGS = 100;

/** Says each warning once. It remembers the latest, so that a long life silences no new one. */
function eachOnce(onWarning: (warning: Warning) => void): (warning: Warning) => void {
  const said = new Set<string>();
  return (warning) => {
    const isNew = !said.delete(warning.message);
    said.add(warning.message);
    if (said.size > MOST_WARNINGS) said.delete(said.values().next().value as string);
    if (isNew) onWarning(warning);
  };
}

const poolClosed = () => new VramkitError('POOL_CLOSED', 'the pool has been closed. Create a new one.');

export async function openPool(options?: PoolOptions, signal?: AbortSignal): Promise<OpenPool> {
  const settings = checkPoolOptions(options, 'options');
  const probe = settings.probe ?? defaultProbe();
  return new OpenPool(settings, probe, await probe.snapshot({ signal }));
}

export class OpenPool {
  readonly devices: Device[];
  readonly firstSnapshot: Snapshot;
  readonly settings: PoolSettings;
  readonly warn: (warning: Warning) => void;
  readonly #id = newId();
  readonly #leasable: LeasableDevice[];
  readonly #context: LeaseContext;
  readonly #held = new Set<HeldLease>();
  #closed = false;

  constructor(settings: PoolSettings, probe: LeaseContext['probe'], firstSnapshot: Snapshot) {
    const { scope = 'auto', pollIntervalMs = DEFAULT_POLL_MS } = settings;
    const warn = eachOnce(settings.onWarning ?? emitWarning);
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
      evictions: new Evictions(ledger, warn),
      onRelease: (held) => this.#held.delete(held),
    };
  }

  async acquire(request?: LeaseRequest, terms: Terms = {}): Promise<Lease> {
    return (await this.hold(request, 'acquire', terms)).lease;
  }

  async use<T>(request: LeaseRequest | undefined, job: (lease: Lease) => T | Promise<T>): Promise<T> {
    callback()(job, 'job');
    const held = await this.hold(request, 'use', {});
    try {
      return await withinLease(held.lease.id, () => job(held.lease));
    } finally {
      held.release();
    }
  }

  async status(): Promise<PoolStatus> {
    return withCounts(statusOf(await readHost(this.#context)));
  }

  /** Less the pool's margin, but for the `allowedForBytes` that the caller will take off itself. */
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
    for (const held of [...this.#held]) {
      // A command's lease ends with its job in any case.
      if (held.grant.entry.takenBy === 'spawn') held.onPoolClosed?.();
      else held.releaseAfterJob();
    }
  }

  /** Moves a job's request in the queue, if it waits. */
  setPriority(jobId: string, priority: number): void {
    this.#context.scheduler.setPriority(jobId, priority);
  }

  /** Throws `POOL_CLOSED` once it has been closed. */
  checkOpen(): void {
    if (this.#closed) throw poolClosed();
  }

  /** The pool's devices, narrowed to those that a request names. */
  devicesNamed(names: LeaseRequest['devices']): LeasableDevice[] {
    const wanted = names ? namedDevices(this.firstSnapshot, this.#leasable, names) : this.#leasable;
    if (wanted.length > 0) return wanted;
    throw noDevices(this.firstSnapshot, { devices: names, "the pool's devices": this.#context.settings.devices });
  }

  /** Waits for a lease. `job` is for one that is taken to start a command. */
  hold(
    given: LeaseRequest | undefined,
    takenBy: Origin['takenBy'],
    terms: Terms,
    job?: { wanted: LeasableDevice[]; resizer: Resizer | undefined },
  ): Promise<HeldLease> {
    return new Promise((resolve, refuse) => {
      const { settings, observer, warn } = this.#context;
      const request = checkRequest(given, 'request');
      const {
        devices: names,
        signal,
        onWait,
        enforce = false,
        timeoutMs = settings.acquireTimeoutMs ?? Infinity,
      } = request;
      if (enforce && !request.vram)
        throw new VramkitError('INVALID_OPTION', 'request.enforce needs a size to enforce. Add vram.');
      if (takenBy !== 'spawn' && (request.vram === 'auto' || request.key)) {
        const [what, remedy] = request.key ? ['key', 'Leave it out, and give a size'] : ["vram: 'auto'", 'Give a size'];
        throw new VramkitError(
          'INVALID_OPTION',
          `request.${what} is for pool.spawn, which sees a job from start to end. ${remedy}.`,
        );
      }
      this.checkOpen();
      signal?.throwIfAborted();
      const { wanted = this.devicesNamed(names), resizer } = job ?? {};

      const limit = limitWish(request, this.firstSnapshot, wanted, warn);
      const origin = {
        poolId: this.#id,
        jobId: terms.jobId ?? null,
        ...inheritedLeases(),
        takenBy,
        enclosingIds: terms.independent ? [] : enclosingLeaseIds(),
        callerPids: terms.independent ? [] : callerPids(),
        eviction: evictionOf(request.onEvict !== undefined, terms),
      };
      const { backfillMs = settings.backfillMs } = terms;
      const made = newWaiter(request, wanted, origin, { ...settings, backfillMs }, observer);
      const waiter = { ...made, ...terms.place };
      this.#context.scheduler.submit({
        waiter: resizer?.resize(waiter) ?? waiter,
        resizer,
        timeoutMs,
        signal,
        onWait,
        refuse,
        grant: (entry, devices, state) => {
          const held = new HeldLease(
            {
              entry,
              devices,
              levels: levelsFor(entry, state),
              waiter,
              askedAt: made.since,
              enforce,
              graceMs: request.graceMs,
              isAuto: request.vram === 'auto' || terms.learnsSize === true,
              driver: this.firstSnapshot,
            },
            this.#context,
          );
          this.#held.add(held);
          const place = { since: waiter.since, serial: waiter.serial };
          const onEvict = () => (terms.preemption ? terms.preemption.onPreempt(place) : request.onEvict?.(held.lease));
          if (entry.eviction) this.#context.evictions.add(entry.id, { onEvict, onWanted: terms.onWanted });
          try {
            if (limit) held.startLimit(limit);
            const misnumbered = isNamedByIndex(devices, settings) && numberingNotice(devices, state.snapshot);
            // The caller of `acquire` or `use` may go by the card's UUID, but a spawned job is given only the index.
            if (misnumbered && takenBy === 'spawn')
              throw new VramkitError('SPAWN_FAILED', `cannot start the job: ${misnumbered.message}`);
            if (misnumbered) warn(misnumbered);
            for (const notice of outsiderNotices(entry, devices, state)) warn(notice);
            resolve(held);
          } catch (error) {
            held.release();
            refuse(error);
          }
        },
      });
    });
  }
}
