// A granted lease, from the holder's side.
import { messageOf, VramkitError, type Warning } from '../../errors';
import { frameworkEnvironment } from '../../limit/index';
import { integer } from '../../options/check';
import type { Device, Snapshot } from '../../probe/types';
import { type FamilyMarks, identify, type ProcessId } from '../../process/index';
import { abandonedBy } from '../decide/leftovers';
import type { HostState } from '../decide/state';
import { type Host, readHost } from '../host-state';
import type { LeasableDevice } from '../model/devices';
import { type LeaseEntry, MOST_ATTACHED } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Moment, msSince } from '../model/time';
import type { PoolSettings } from '../options';
import type { Lease, LeaseEnd, LeaseUsage } from '../types';
import type { ListedProcess } from '../usage/listed-processes';
import { endLease } from './end-lease';
import { environment } from './environment';
import { JobProcesses } from './job-processes';
import { JobLimit, type LimitWish, limitEnd } from './limit';
import { ProcessCache } from './process-cache';
import type { Sampler } from './sampler';
import { UsageRecord, usageIn } from './usage-record';

const ENFORCE_GRACE_MS = 5000;
/** Helpers such as Python's resource tracker outlive their job by a moment, and are no daemons. */
const DAEMON_AFTER_MS = 300;

/** What all leases of a pool share. */
export interface LeaseContext extends Host {
  settings: PoolSettings;
  sampler: Sampler;
  warn(warning: Warning): void;
  onRelease(lease: HeldLease): void;
}

export interface Grant {
  entry: LeaseEntry;
  devices: LeasableDevice[];
  askedAt: Moment;
  enforce: boolean;
  driver: Pick<Snapshot, 'simulated' | 'driverVersion'>;
}

const holders = new WeakMap<object, HeldLease>();

/** Limits a lease that was taken before it was known to need it. Its `env` must not have been used yet. */
export function limitLease(lease: object): void {
  const held = holders.get(lease);
  if (!held)
    throw new VramkitError('LIMIT_UNAVAILABLE', 'the job cannot be limited: its pool is from another copy of vramkit.');
  if (!held.limit) held.startLimit({ capped: true, required: true });
}

export class HeldLease {
  /** What the user gets. */
  readonly lease: Lease;
  readonly grant: Grant;
  /** From the first `attach` on. */
  processes: JobProcesses | undefined;
  limit: JobLimit | undefined;
  /** Called while the lease is still in the ledger. It must not throw. */
  beforeRelease: ((end: LeaseEnd) => void) | undefined;
  readonly #context: LeaseContext;
  readonly #record: UsageRecord;
  readonly #ended: Promise<LeaseEnd>;
  #settle!: (end: LeaseEnd) => void;
  #enforced = false;
  #sampled = false;

  constructor(grant: Grant, context: LeaseContext) {
    this.grant = grant;
    this.#context = context;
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
      env: this.environment(process.env),
      attach: async (pid: number) => this.attach(integer(1)(pid, 'pid')),
      markAllocated: async () => this.#markAllocated(),
      usage: () => this.#usage(),
      release,
      // Node gained the symbol in 20.4.
      [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: release,
    };
    // Not enumerable, since reading it starts the sampling.
    this.lease = Object.defineProperty(lease, 'ended', { get: () => this.follow() }) as unknown as Lease;
    holders.set(this.lease, this);
  }

  /** What a job gains that would otherwise have the environment `inherited`. */
  environment(inherited: NodeJS.ProcessEnv): Lease['env'] {
    const { entry, devices } = this.grant;
    const { reservation } = this.entry ?? entry;
    const own = { ...environment(entry.id, devices, this.#context.settings), ...this.limit?.environment(inherited) };
    if (reservation.kind !== 'sized' || reservation.bytes === 0) return own;
    const totals = devices.map(({ device }) => device.memory?.totalBytes ?? 0);
    return { ...own, ...frameworkEnvironment(reservation.bytes, totals, { ...inherited, ...own }) };
  }

  startLimit(wish: LimitWish): void {
    const entry = this.#held('limit its job');
    this.limit = JobLimit.start(wish, { ...this.grant, entry, shared: this.lockFd !== undefined }, this.#context.warn);
    Object.assign(this.lease.env, this.environment(process.env));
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

  attach(pid: number, adopted?: FamilyMarks['adopted']): void {
    const entry = this.#held(`attach pid ${pid}`);
    const root = identify(pid);
    if (entry.attached.some((known) => known.pid === pid && known.startTicks === root.startTicks)) return;
    this.#addRoots(entry, [root]);
    if (pid !== process.pid) {
      this.processes ??= new JobProcesses(entry.id, this.lockFd, this.#context.warn, adopted);
      this.processes.add(root);
    }
    void this.follow();
    if (entry.takenBy !== 'spawn') this.#context.ledger.announce(); // a tree that has run for a while may have allocated already
  }

  /** `survivors` are the job's processes that still run, where the caller has just looked. */
  release(survivors?: ProcessId[]): void {
    const { entry, processes } = this;
    if (!entry) return;
    const context = this.#context;
    const itself = entry.attached.filter(({ pid }) => pid === process.pid);
    const running = [...itself, ...(survivors ?? processes?.family.find() ?? [])];
    context.sampler.delete(this);
    const now = context.observer.clock();
    const count = this.limit?.end();
    this.#record.notePeak(count);
    const { peak, outgrown } = this.#record;
    const end = {
      peakBytes: peak.usedBytes,
      peakSource: peak.source,
      waitedMs: Math.max(0, msSince(this.grant.askedAt, entry.since)),
      ranMs: msSince(entry.since, now),
      outgrown,
      enforced: this.#enforced,
      ...limitEnd(count),
    };
    this.beforeRelease?.(end);

    if (endLease(context, entry, running)) ProcessCache.of(context).checkSoon(context);
    processes?.close();
    context.onRelease(this);
    if (entry.takenBy === 'spawn' && running.length > 0) void this.#noteDaemons(entry, now);
    this.#settle(end);
  }

  /** Takes in a reading of the host. */
  onState(state: HostState): void {
    const { entry, processes } = this;
    if (!entry) return;
    processes?.follow();
    const members = new Set(processes?.family.members.map(({ pid }) => pid));
    const isOurs = ({ pid, leaseId, ancestry }: ListedProcess) =>
      ancestry.length > 0 && (members.has(pid) || leaseId === entry.id);
    if (processes) this.#attachStrays(entry, state, isOurs);
    const warnings = this.#record.note(state, entry, isOurs, this.limit?.read());
    if (this.#record.outgrown && this.grant.enforce && processes && !processes.ending) {
      this.#enforced = true;
      void processes.end('SIGTERM', ENFORCE_GRACE_MS);
    }
    for (const warning of warnings) this.#context.warn(warning);
  }

  onFailure(error: unknown): void {
    const code = 'USAGE_UNREADABLE';
    if (this.processes?.ending || !this.#record.isFirst(code)) return;
    this.#context.warn({ code, message: `the job's memory cannot be read just now: ${messageOf(error)}` });
  }

  /** Samples its usage from now on. */
  follow(): Promise<LeaseEnd> {
    if (this.entry && !this.#sampled) this.#context.sampler.add(this);
    this.#sampled = true;
    return this.#ended;
  }

  #held(toDo: string): LeaseEntry {
    const { entry } = this;
    if (entry) return entry;
    throw new VramkitError('LEASE_RELEASED', `cannot ${toDo}: the lease has been released. Acquire a new one.`);
  }

  #addRoots(entry: LeaseEntry, roots: ProcessId[]): void {
    this.#context.ledger.putLease({ ...entry, attached: [...entry.attached, ...roots].slice(-MOST_ATTACHED) });
  }

  /** Only the holder knows a process that has left the job's tree to be the job's. It tells the others. */
  #attachStrays(entry: LeaseEntry, { accounts }: HostState, isOurs: (listed: ListedProcess) => boolean): void {
    const isAttached = ({ ancestry }: ListedProcess) =>
      ancestry.some(({ pid, startTicks }) =>
        entry.attached.some((root) => root.pid === pid && root.startTicks === startTicks),
      );
    const strays = entry.holdings
      .flatMap(({ memoryId }) => accounts.get(memoryId)?.usage.processes ?? [])
      .filter((listed) => isOurs(listed) && !isAttached(listed))
      .map(({ pid, ancestry }) => ({ pid, startTicks: ancestry[0]?.startTicks ?? null }));
    if (strays.length > 0) this.#addRoots(entry, strays);
  }

  #markAllocated(): void {
    const { entry } = this;
    if (entry?.reservation.state !== 'granted') return;
    this.#context.ledger.putLease({ ...entry, reservation: { ...entry.reservation, state: 'allocated' } });
    this.#context.ledger.announce();
  }

  async #usage(): Promise<LeaseUsage> {
    const entry = this.#held('measure its usage');
    const state = await readHost(this.#context, { waiters: false });
    this.onState(state);
    return usageIn(state, entry, this.limit?.read());
  }

  async #noteDaemons(entry: LeaseEntry, endedAt: Moment): Promise<void> {
    const family = this.processes?.family;
    await family?.gone(AbortSignal.timeout(DAEMON_AFTER_MS));
    const daemons = family?.members.map(({ pid }) => pid) ?? [];
    if (daemons.length === 0) return;
    const state = await readHost(this.#context, { waiters: false }).catch(() => undefined);
    for (const leftover of abandonedBy(entry, daemons, endedAt, state?.accounts))
      this.#context.ledger.addLeftover(leftover);
  }
}
