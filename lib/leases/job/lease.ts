// A granted lease, from the holder's side.
import type { ChildProcess } from 'node:child_process';
import { messageOf, VramkitError, type Warning } from '../../errors';
import { type Driver, frameworkEnvironment } from '../../limit/index';
import { boolean, integer } from '../../options/check';
import { parseSize } from '../../options/size';
import type { Device } from '../../probe/types';
import { identify, type ProcessId } from '../../process/index';
import type { HostState } from '../decide/state';
import { type Host, readHost } from '../host-state';
import type { LeasableDevice } from '../model/devices';
import { askedSize, ceilingOf, type LeaseEntry, MOST_ATTACHED, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Moment, msSince } from '../model/time';
import { checkResizeOptions, type PoolSettings } from '../options';
import type { Scheduler } from '../queue/scheduler';
import type { Lease, LeaseEnd, LeaseUsage } from '../types';
import { largestIn } from '../usage/by-count';
import type { ListedProcess } from '../usage/listed-processes';
import { withLowerFloors, withStrays } from './amendments';
import { endLease } from './end-lease';
import { environment } from './environment';
import type { Evictions } from './evictions';
import { JobProcesses, type Keeping } from './job-processes';
import { JobLimit, type LimitWish, limitEnd } from './limit';
import { includesNewerLease } from './newer-lease';
import { ProcessCache } from './process-cache';
import { type ResizeOptions, Resizes } from './resize';
import type { Sampler } from './sampler';
import { UsageRecord, usageIn } from './usage-record';

const ENFORCE_GRACE_MS = 5000;
/** For one answer to `usage`, while the process keeps taking other leases. */
const MOST_READINGS = 3;

/** What all leases of a pool share. */
export interface LeaseContext extends Host {
  settings: PoolSettings;
  sampler: Sampler;
  scheduler: Scheduler;
  evictions: Evictions;
  warn(warning: Warning): void;
  onRelease(lease: HeldLease): void;
}

export interface Grant {
  entry: LeaseEntry;
  devices: LeasableDevice[];
  /** As it was when it was first made. */
  waiter: Waiter;
  askedAt: Moment;
  enforce: boolean;
  /** The request's own, for every kind of stop. */
  graceMs: number | undefined;
  /** Its size is learnt from the job's earlier runs, or this run is to measure it. */
  isAuto: boolean;
  driver: Driver;
}

const holders = new WeakMap<object, HeldLease>();

/** Limits a lease that was taken before it was known to need it. Its `env` must not have been used yet. */
export function limitLease(lease: object): void {
  const held = holders.get(lease);
  if (!held)
    throw new VramkitError('LIMIT_UNAVAILABLE', 'the job cannot be limited: its pool is from another copy of vramkit.');
  if (!held.limit) held.startLimit({ kind: 'limit', required: true });
}

/** Releases a lease once the processes that were attached to it have ended. */
export function releaseAfterJob(lease: Pick<Lease, 'release'>): void {
  const held = holders.get(lease);
  if (held) held.releaseAfterJob();
  else void lease.release();
}

/** The most that the lease's job has held on a card so far, if it is counted. Unlike a sample, this misses no spike. */
export const countedPeak = (lease: object): number => largestIn(holders.get(lease)?.limit?.read(), 'peakBytes');

export class HeldLease {
  /** What the user gets. */
  readonly lease: Lease;
  readonly grant: Grant;
  /** From the first `attach` on. */
  processes: JobProcesses | undefined;
  limit: JobLimit | undefined;
  /** Called while the lease is still in the ledger. It must not throw. */
  beforeRelease: ((end: LeaseEnd) => void) | undefined;
  /** For a command's lease, which closing its pool does not end. */
  onPoolClosed: (() => void) | undefined;
  /** Ends a wait to grow. */
  onRelease: (() => void) | undefined;
  readonly #context: LeaseContext;
  readonly #record: UsageRecord;
  readonly #ended: Promise<LeaseEnd>;
  #settle!: (end: LeaseEnd) => void;
  /** Made when it is first read. */
  #env: Lease['env'] | undefined;
  /** The guard is set up only when a job's environment is asked for. */
  #awaitsGuard = false;
  /** Infinity if the lease has ever been without a size. */
  #largestSize: number;
  /** The user has read `ended`, and may be waiting for it. */
  #isAwaited = false;
  #sampled = false;
  #resizes: Resizes | undefined;

  constructor(grant: Grant, context: LeaseContext) {
    this.grant = grant;
    this.#context = context;
    this.#largestSize = ceilingOf(grant.entry);
    this.#record = new UsageRecord(grant.enforce);
    this.#ended = new Promise((resolve) => {
      this.#settle = resolve;
    });

    const { id, reservation } = grant.entry;
    const devices = grant.devices.map(({ device }) => structuredClone(device));
    const release = async () => this.release();
    const lease = {
      id,
      device: devices[0] as Device,
      devices,
      vramBytes: reservedBytes(reservation),
      attach: async (pid: number) => this.attach(integer(1)(pid, 'pid')),
      markAllocated: async () => this.#markAllocated(),
      resize: async (size: unknown, options: unknown) =>
        this.#resize(parseSize(size, 'size'), checkResizeOptions(options, 'options')),
      setIdle: async (idle: unknown) => this.#setIdle(boolean(idle, 'idle')),
      usage: () => this.#usage(),
      release,
      // Node gained the symbol in 20.4.
      [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: release,
    };
    this.lease = Object.defineProperties(lease, {
      env: { get: () => (this.#env ??= this.environment(process.env)), enumerable: true },
      // Not enumerable, since reading it starts the sampling.
      ended: { get: () => this.#await() },
    }) as unknown as Lease;
    holders.set(this.lease, this);
  }

  /** What a job gains that would otherwise have the environment `inherited`. */
  environment(inherited: NodeJS.ProcessEnv): Lease['env'] {
    const { entry, devices, isAuto } = this.grant;
    const current = this.entry ?? entry;
    const isSized = current.reservation.kind === 'sized';
    if (this.#awaitsGuard && this.entry && (isSized || isAuto)) {
      this.#awaitsGuard = false;
      this.limit = JobLimit.start({ kind: 'guard', required: false }, this, this.#context);
    }
    const own = { ...environment(entry, devices, this.#context.settings), ...this.limit?.environment(inherited) };
    if (!isSized || askedSize(current) === 0) return own;
    const totals = devices.map(({ device }) => device.memory?.totalBytes ?? 0);
    return { ...own, ...frameworkEnvironment(askedSize(current), totals, { ...inherited, ...own }, isAuto) };
  }

  startLimit(wish: LimitWish): void {
    this.#awaitsGuard = wish.kind === 'guard';
    if (this.#awaitsGuard) return;
    this.limit = JobLimit.start(wish, this, this.#context);
    this.#updateEnv();
    // Only the driver can show memory that gets past the limit.
    if (this.limit) void this.follow();
  }

  /** Undefined once it has been released. */
  get entry(): LeaseEntry | undefined {
    return this.#context.ledger.lease(this.grant.entry.id);
  }

  get lockFd(): number | undefined {
    return this.#context.ledger.lockFd(this.grant.entry.id);
  }

  /** Only the first call's `keeping` counts. */
  keepProcesses(keeping?: Keeping): JobProcesses {
    this.processes ??= new JobProcesses(this.grant.entry.id, this.lockFd, this.#context, keeping);
    return this.processes;
  }

  attach(pid: number): void {
    const entry = this.entryTo(`attach pid ${pid}`);
    const root = identify(pid);
    if (entry.attached.some((known) => known.pid === pid && known.startTicks === root.startTicks)) return;
    this.#context.ledger.putLease({ ...entry, attached: [...entry.attached, root].slice(-MOST_ATTACHED) });
    if (pid !== process.pid) this.keepProcesses().supervisor.add(root);
    void this.follow();
    if (entry.takenBy !== 'spawn') this.#context.ledger.announce(); // a tree that has run for a while may have allocated already
  }

  /** As `attach`, for the command that the lease was taken for. The command runs already, so this never fails. */
  attachCommand(child: ChildProcess): void {
    this.keepProcesses().supervisor.addCommand(child);
    this.#amend({ attached: [identify(child.pid as number)] });
    void this.follow();
  }

  /** The command has ended, and the lease goes on for the processes that it left behind. */
  goOnFor(survivors: ProcessId[]): void {
    // Only a command can be started again, so the rest is not preempted.
    const eviction = this.entry?.eviction?.when === 'outranked' ? null : this.entry?.eviction;
    this.#amend({ attached: survivors.slice(-MOST_ATTACHED), leftBehind: true, eviction });
    this.releaseAfterJob();
  }

  /** Releases the lease once its processes have ended, and at once if it has none. */
  releaseAfterJob(): void {
    const { processes } = this;
    if (!processes?.supervisor.find().length) return void this.release();
    // Processes that are still there at the end have left the GPU alone, and are no longer the job's.
    void processes.awaitEnd().then(() => this.release([]));
    if (this.#isAwaited) processes.keepAlive();
  }

  /** How the job has gone so far. */
  summary(count = this.limit?.read()): LeaseEnd {
    const { entry, askedAt } = this.grant;
    this.#record.notePeak(count, this.#largestSize);
    const { peak, outgrown } = this.#record;
    return {
      peakBytes: peak.usedBytes,
      peakSource: peak.source,
      waitedMs: Math.max(0, msSince(askedAt, entry.since)),
      ranMs: msSince(entry.since, this.#context.observer.clock()),
      outgrown,
      enforced: this.processes?.supervisor.reason === 'outgrown',
      ...limitEnd(count),
    };
  }

  /** `survivors` are the job's processes that still run, where the caller has just looked. */
  release(survivors?: ProcessId[]): void {
    const { entry, processes } = this;
    if (!entry) return;
    const context = this.#context;
    const itself = entry.attached.filter(({ pid }) => pid === process.pid);
    const running = [...itself, ...(survivors ?? processes?.supervisor.find() ?? [])];
    context.sampler.delete(this);
    context.evictions.delete(entry.id);
    this.onRelease?.();
    const end = this.summary(this.limit?.end());
    this.beforeRelease?.(end);

    if (endLease(context, entry, running)) ProcessCache.of(context).checkSoon(context);
    processes?.close();
    context.onRelease(this);
    // A warning that was given while the job ran is not repeated, unless the job has since been refused something else.
    for (const warning of this.limit?.guard?.warnings() ?? []) queueMicrotask(() => context.warn(warning));
    this.#settle(end);
  }

  /** Takes in a reading of the host. */
  onState(state: HostState): void {
    const { entry, processes } = this;
    if (!entry || includesNewerLease(state, entry, this.#context.ledger)) return;
    const members = new Set(processes?.supervisor.follow().map(({ pid }) => pid));
    const isOurs = ({ pid, leaseId, ancestry }: ListedProcess) =>
      ancestry.length > 0 && (members.has(pid) || leaseId === entry.id);
    const amended = withLowerFloors(processes ? withStrays(entry, state, isOurs) : entry, state);
    if (amended !== entry) this.#context.ledger.putLease(amended);
    const warnings = this.#record.note(state, entry, isOurs, this.limit?.read());
    const guard = this.limit?.guard;
    guard?.onState(state, amended);
    warnings.push(...(guard?.warnings() ?? []).filter(({ code }) => this.#record.isFirst(code)));
    if (this.#record.outgrown && this.grant.enforce && !processes?.supervisor.reason)
      void processes?.supervisor.stop({ reason: 'outgrown', graceMs: this.grant.graceMs ?? ENFORCE_GRACE_MS });
    for (const warning of warnings) this.#context.warn(warning);
  }

  onFailure(error: unknown): void {
    const code = 'USAGE_UNREADABLE';
    if (this.processes?.supervisor.reason || !this.#record.isFirst(code)) return;
    this.#context.warn({ code, message: `the job's memory cannot be read just now: ${messageOf(error)}` });
  }

  /** Samples its usage from now on. */
  follow(): Promise<LeaseEnd> {
    if (this.entry && !this.#sampled) this.#context.sampler.add(this);
    this.#sampled = true;
    return this.#ended;
  }

  /** Throws once it has been released. */
  entryTo(action: string): LeaseEntry {
    const { entry } = this;
    if (entry) return entry;
    throw new VramkitError('LEASE_RELEASED', `cannot ${action}: the lease has been released. Acquire a new one.`);
  }

  #await(): Promise<LeaseEnd> {
    this.#isAwaited = true;
    this.processes?.keepAlive();
    return this.follow();
  }

  /** For a change that others can do without: they then only hold back more than they need to. */
  #amend(change: Partial<LeaseEntry>): void {
    try {
      if (this.entry) this.#context.ledger.putLease({ ...this.entry, ...change });
    } catch (error) {
      this.#context.warn({ code: 'LEDGER_UNAVAILABLE', message: messageOf(error) });
    }
  }

  #markAllocated(): void {
    const { entry } = this;
    if (entry?.reservation.state !== 'granted') return;
    this.#context.ledger.putLease({ ...entry, reservation: { ...entry.reservation, state: 'allocated' } });
    this.#context.ledger.announce();
  }

  #setIdle(idle: boolean): void {
    const { entry } = this;
    const { ledger, observer, evictions } = this.#context;
    if (!entry || idle === (entry.idleSince !== null)) return;
    ledger.putLease({ ...entry, idleSince: idle ? observer.clock() : null });
    if (!entry.eviction) return;
    if (idle) evictions.onIdle(entry.id);
    if (idle || evictions.isWanted(entry.id)) ledger.announce();
  }

  async #resize(bytes: number, options: ResizeOptions): Promise<void> {
    this.#resizes ??= new Resizes(this, this.#context);
    await this.#resizes.add(bytes, options);
    this.#largestSize = Math.max(this.#largestSize, bytes || Infinity);
    const { entry } = this;
    if (entry) Object.assign(this.lease, { vramBytes: askedSize(entry) });
    this.#updateEnv();
  }

  #updateEnv(): void {
    if (this.#env) Object.assign(this.#env, this.environment(process.env));
  }

  async #usage(): Promise<LeaseUsage> {
    const entry = this.entryTo('measure its usage');
    let state: HostState;
    let readings = 0;
    do state = await readHost(this.#context, { waiters: false });
    while (++readings < MOST_READINGS && includesNewerLease(state, entry, this.#context.ledger));
    this.onState(state);
    return usageIn(state, entry, this.limit?.read());
  }
}
