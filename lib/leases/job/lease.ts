// A granted lease as its holder manages it: its entry in the ledger, its job's processes and environment, and its
// release.

import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { messageOf, VramkitError, type Warning } from '../../errors';
import { type Driver, frameworkEnvironment } from '../../limit/index';
import { identify, type ProcessId } from '../../process/index';
import type { ReleaseOutcome } from '../events';
import { type Host, readHost } from '../host-state';
import type { LeasableDevice } from '../model/devices';
import { askedSize, type Eviction, type LeaseEntry, MOST_ATTACHED, type Waiter } from '../model/entries';
import type { Moment } from '../model/time';
import type { PoolSettings } from '../options';
import { commitMark } from '../queue/commit';
import type { Scheduler } from '../queue/scheduler';
import type { Reporter } from '../reporter';
import type { Lease, LeaseEnd } from '../types';
import type { CardLevel } from '../usage/card-level';
import { endLease } from './end-lease';
import { environment } from './environment';
import type { Evictions } from './evictions';
import { handleFor } from './handle';
import { JobProcesses, type KeeperOptions } from './job-processes';
import { JobLimit, type LimitChoice } from './limit';
import { UsageMonitor } from './monitor';
import { type ResizeOptions, Resizes } from './resize';
import type { Sampler } from './sampler';

/** What all leases of a pool share. */
export interface LeaseContext extends Host {
  settings: PoolSettings;
  sampler: Sampler;
  scheduler: Scheduler;
  evictions: Evictions;
  warn(warning: Warning): void;
  /** The pool's leases that have not ended. */
  held: Set<HeldLease>;
  spawnUnder?(held: HeldLease, command: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess>;
}

interface Grant {
  entry: LeaseEntry;
  devices: LeasableDevice[];
  /** The usage of the lease's cards just before the grant. */
  levels: CardLevel[];
  /** The request as it was first made. */
  waiter: Waiter;
  askedAt: Moment;
  enforce: boolean;
  /** The request's `graceMs`, which applies to every kind of stop. */
  graceMs: number | undefined;
  /** The size is learnt from the job's earlier runs, or this run is the one that measures it. */
  isAuto: boolean;
  driver: Driver;
  reporter: Reporter;
}

export class HeldLease {
  /** The object that the user gets. */
  readonly lease: Lease;
  readonly grant: Grant;
  readonly monitor: UsageMonitor;
  /** Gives a warning about this lease's job. */
  readonly warn: (warning: Warning) => void;
  /** The programs that the pool has started under this lease. `pool.drain` stops them. */
  readonly commands = new Set<{ stop(): Promise<void> }>();
  outcome: ReleaseOutcome = 'released';
  /** Undefined until a process is attached. */
  processes: JobProcesses | undefined;
  limit: JobLimit | undefined;
  /** Is called on release, while the lease is still in the ledger. It must not throw. */
  beforeRelease: ((end: LeaseEnd) => void) | undefined;
  /** Is called if the pool closes while this lease's command runs. Closing the pool does not end such a lease. */
  onPoolClosed: (() => void) | undefined;
  /** Is called on release, to cancel a waiting request to enlarge this lease. */
  onRelease: (() => void) | undefined;
  readonly #context: LeaseContext;
  readonly #ended: Promise<LeaseEnd>;
  #settle!: (end: LeaseEnd) => void;
  /** `lease.env`, which is built when it is first read. */
  #env: Lease['env'] | undefined;
  /** The guard is wanted but not set up yet. It is set up only when a job's environment is asked for. */
  #awaitsGuard = false;
  /** The user has read `ended`, and may be waiting for it. */
  #isAwaited = false;
  #resizes: Resizes | undefined;

  constructor(grant: Grant, context: LeaseContext) {
    this.grant = grant;
    this.#context = context;
    this.warn = grant.reporter.warn;
    this.#ended = new Promise((resolve) => {
      this.#settle = resolve;
    });
    this.monitor = new UsageMonitor(this, context);
    this.lease = handleFor(this, context);
    // Report usage only to the host's ledger, since only that ledger is read from other PID namespaces.
    if (this.lockFd !== undefined) context.sampler.report(this.monitor);
  }

  get env(): Lease['env'] {
    this.#env ??= this.environment(process.env);
    return this.#env;
  }

  /** The variables to add to a job's environment. `inherited` is the environment that the job would otherwise have. */
  environment(inherited: NodeJS.ProcessEnv): Lease['env'] {
    const { entry, devices, isAuto } = this.grant;
    const current = this.entry ?? entry;
    const isSized = current.reservation.kind === 'sized';
    if (this.#awaitsGuard && this.entry && (isSized || isAuto)) {
      this.#awaitsGuard = false;
      this.limit = JobLimit.start({ kind: 'guard', required: false }, this, this.#context);
    }
    const { probe, settings } = this.#context;
    const own = { ...probe.childEnv, ...environment(entry, devices, settings), ...this.limit?.environment(inherited) };
    if (!isSized || askedSize(current) === 0) return own;
    const totals = devices.map(({ device }) => device.memory?.totalBytes ?? 0);
    return { ...own, ...frameworkEnvironment(askedSize(current), totals, { ...inherited, ...own }, isAuto) };
  }

  startLimit(choice: LimitChoice): void {
    this.#awaitsGuard = choice.kind === 'guard';
    if (this.#awaitsGuard) return;
    this.limit = JobLimit.start(choice, this, this.#context);
    this.#updateEnv();
    // Sample the driver too, because only the driver shows memory that the limit's count misses.
    if (this.limit) void this.follow();
  }

  /** The lease's current entry in the ledger. Undefined once the lease has been released. */
  get entry(): LeaseEntry | undefined {
    return this.#context.ledger.lease(this.grant.entry.id);
  }

  get lockFd(): number | undefined {
    return this.#context.ledger.lockFd(this.grant.entry.id);
  }

  /** Starts tracking the job's processes, unless that has begun already. So only the first call's argument counts. */
  keepProcesses(keeping?: KeeperOptions): JobProcesses {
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
    // The process may have allocated already. That memory now counts towards the lease, which may leave room for waiters.
    if (entry.takenBy !== 'spawn') this.#context.ledger.announce();
  }

  /**
   * Like `attach`, for the command that the lease was taken for. The command is already running, so this never throws.
   */
  attachCommand(child: ChildProcess): void {
    this.keepProcesses().supervisor.addCommand(child);
    this.amend({ attached: [identify(child.pid as number)] });
    void this.follow();
  }

  /** Like `attachCommand`, for a program of `lease.spawn`. Each such program also has a supervisor of its own. */
  attachProgram(child: ChildProcess): void {
    const root = identify(child.pid as number);
    if (!this.entry) return;
    this.keepProcesses().supervisor.add(root);
    this.amend({ attached: [...this.entry.attached, root].slice(-MOST_ATTACHED) });
    void this.follow();
  }

  /** Keeps the lease for the processes that its command left running when it exited. */
  keepForSurvivors(survivors: ProcessId[]): void {
    // Preemption restarts a command, and this command has exited, so the remaining processes must not be preempted.
    const eviction = this.entry?.eviction?.when === 'outranked' ? null : this.entry?.eviction;
    this.amend({ attached: survivors.slice(-MOST_ATTACHED), leftBehind: true, eviction });
    this.releaseAfterJob();
  }

  /** Releases the lease once its processes have ended, or at once if it has none. */
  releaseAfterJob(): void {
    const { processes } = this;
    if (!processes?.supervisor.find().length) return void this.release();
    // Any process that remains after `awaitEnd` has not used the GPU for a minute, and no longer counts as the job's.
    void processes.awaitEnd().then(() => this.release([]));
    if (this.#isAwaited) processes.keepAlive();
  }

  /** The job's peak, times and refusals so far. */
  summary(count = this.limit?.read()): LeaseEnd {
    return this.monitor.summary(count);
  }

  /**
   * Ends the lease. Pass `survivors` if you have just listed the job's running processes. `freed` is the user's `freed`
   * option.
   */
  release(survivors?: ProcessId[], freed = false): void {
    const { entry, processes } = this;
    if (!entry) return;
    const context = this.#context;
    const itself = entry.attached.filter(({ pid }) => pid === process.pid);
    const running = [...itself, ...(survivors ?? processes?.supervisor.find() ?? [])];
    context.evictions.delete(entry.id);
    this.onRelease?.();
    const end = this.summary(this.limit?.end());
    this.beforeRelease?.(end);

    const mayBeKept = endLease(context, entry, { hasSurvivors: running.length > 0, freed, levels: this.grant.levels });
    // Keep sampling for a moment if this lease's memory, or an earlier lease's, may still be freed.
    context.sampler.delete(this.monitor, mayBeKept || context.observer.releases.size > 0);
    processes?.close();
    context.held.delete(this);
    this.grant.reporter.released(end, this.outcome);
    // Give the guard's final warnings. `warn` drops any message that was already given while the job ran.
    for (const warning of this.limit?.guard?.warnings() ?? []) queueMicrotask(() => this.warn(warning));
    this.#settle(end);
  }

  /** Starts sampling the lease's usage. Resolves when the lease has ended. */
  follow(): Promise<LeaseEnd> {
    if (this.entry) this.#context.sampler.follow(this.monitor);
    return this.#ended;
  }

  /** The lease's current entry. If the lease has been released, this throws an error that names `action`. */
  entryTo(action: string): LeaseEntry {
    const { entry } = this;
    if (entry) return entry;
    throw new VramkitError('LEASE_RELEASED', `cannot ${action}: the lease has been released. Acquire a new one.`);
  }

  /** Like `follow`, but also keeps this process alive, since the user may be waiting for the result. */
  awaitEnd(): Promise<LeaseEnd> {
    this.#isAwaited = true;
    this.processes?.keepAlive();
    return this.follow();
  }

  /**
   * Updates the ledger's entry, and only warns if that fails. Use it only for a change that is safe to miss, where
   * other processes then merely keep more memory free than they need to.
   */
  amend(change: Partial<LeaseEntry>): void {
    try {
      if (this.entry) this.#context.ledger.putLease({ ...this.entry, ...change });
    } catch (error) {
      this.#context.warn({ code: 'LEDGER_UNAVAILABLE', message: messageOf(error) });
    }
  }

  async markAllocated(): Promise<void> {
    const { entry } = this;
    if (entry?.reservation.state !== 'granted') return;
    const reservation = { ...entry.reservation, state: 'allocated' as const };
    const holdings = entry.holdings.map((holding) => ({ ...holding, markedBytes: null }));
    this.#context.ledger.putLease({ ...entry, reservation, holdings });
    this.#context.ledger.announce();
    try {
      const state = await readHost(this.#context, { waiters: false });
      if (this.entry?.reservation === reservation) commitMark(this.#context.ledger, this.entry, state);
    } catch {} // The mark still applies. Other processes only keep more memory free than they need to.
  }

  setIdle(idle: boolean): void {
    const { entry } = this;
    const { ledger, observer, evictions } = this.#context;
    if (!entry || idle === (entry.idleSince !== null)) return;
    ledger.putLease({ ...entry, idleSince: idle ? observer.clock() : null });
    if (!entry.eviction) return;
    if (idle) evictions.onIdle(entry.id);
    if (idle || evictions.isWanted(entry.id)) ledger.announce();
  }

  setEvictionStage(stage: Eviction['stage']): void {
    const eviction = this.entry?.eviction;
    if (!eviction || eviction.stage === stage) return;
    this.amend({ eviction: { ...eviction, stage } });
    if (stage === 'cold') this.#context.ledger.announce();
  }

  async resize(bytes: number, options: ResizeOptions): Promise<void> {
    this.#resizes ??= new Resizes(this, this.#context);
    await this.#resizes.add(bytes, options);
    this.monitor.largestSize = Math.max(this.monitor.largestSize, bytes || Infinity);
    const { entry } = this;
    if (entry) Object.assign(this.lease, { vramBytes: askedSize(entry) });
    this.#updateEnv();
  }

  #updateEnv(): void {
    if (this.#env) Object.assign(this.#env, this.environment(process.env));
  }
}
