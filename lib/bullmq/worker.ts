import { randomUUID } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { hostname } from 'node:os';
import type { WorkerOptions } from 'bullmq';
import { VramkitError, type Warning } from '../errors';
import { LONGEST_LABEL, thisProcess } from '../leases/index';
import type { HostState } from '../match/describe-host';
import { type Allowance, readMargins } from '../match/input';
import { callback } from '../options/check';
import { shorten } from '../text/printable';
import type { ClassNeeds } from './job-class';
import { checkQueueName, checkWorkerOptions, isPool } from './options';
import { noUrl } from './secrets';
import { Link } from './store/link';
import { wakeClasses } from './store/markers';
import { announce, forget, isReplaced, readRoster } from './store/roster';
import type { GpuProcessor, GpuWorkerEvents, GpuWorkerOptions } from './types';
import { errorReporter, sparingWarner } from './warnings';
import { ClassWorker } from './worker/class-worker';
import { ClassWorkers } from './worker/class-workers';
import { Dispatcher } from './worker/dispatcher';
import { Heartbeat } from './worker/heartbeat';
import { Host } from './worker/host';
import { Placement } from './worker/placement';
import { Slots } from './worker/slots';

const DEFAULTS = { concurrency: 1, zombieTtlMs: 600_000, heartbeatMs: 5000, drainDelay: 5 };
const BEATS_UNTIL_OFFLINE = 4;
const GOODBYE_MS = 2000;
const JOB_EVENTS = ['active', 'progress', 'completed', 'failed', 'stalled'] as const;

const closedError = () => new VramkitError('POOL_CLOSED', 'the worker has been closed. Create a new one.');

/**
 * Runs the jobs of a `GpuQueue` that this host can hold, each under a lease. It starts at once, and holds two
 * connections while idle.
 */
export class GpuWorker<Data = unknown, Result = unknown> extends EventEmitter<GpuWorkerEvents<Data, Result>> {
  readonly name: string;
  /** Its `id` in `queue.workers()`. */
  readonly id: string = randomUUID();
  readonly #bullOptions: WorkerOptions & { concurrency: number; drainDelay: number };
  readonly #margins: Allowance;
  readonly #limit: boolean | undefined;
  readonly #onlineForMs: number;
  readonly #warn: (warning: Warning) => void;
  readonly #report: (error: unknown) => void;
  readonly #link: Link;
  readonly #host: Host;
  readonly #slots: Slots;
  readonly #heartbeat: Heartbeat;
  readonly #ready: Promise<void>;
  #running: { placement: Placement; classWorkers: ClassWorkers; dispatcher: Dispatcher } | undefined;
  #state: HostState | undefined;
  #closing: Promise<void> | undefined;
  #closed = false;
  #stopWaiting = () => {};
  #failStart = (_error: unknown) => {};

  constructor(name: string, processor: GpuProcessor<Data, Result>, options: GpuWorkerOptions) {
    super();
    this.name = checkQueueName(name, 'name');
    noUrl(callback())(processor, 'processor');
    const settings = { ...DEFAULTS, ...checkWorkerOptions(options, 'options') };
    const { host = hostname(), aliases, tags, mountRoots, pool, margins, onWarning, ...rest } = settings;
    const { timeoutMs, zombieTtlMs, heartbeatMs, limit, ...bullOptions } = rest;
    this.#limit = limit;
    this.#bullOptions = bullOptions;
    this.#margins = readMargins(margins);
    this.#onlineForMs = heartbeatMs * BEATS_UNTIL_OFFLINE;
    this.#warn = onWarning ?? sparingWarner();
    const report = errorReporter(this as EventEmitter, this.#warn);
    this.#report = (error) => this.#closed || report(error);

    // Under Windows' driver the pool's own default margin is the larger one.
    const margin = margins?.vram === undefined && thisProcess().hasWindowsDriver ? undefined : this.#margins.vramBytes;
    const poolOrOptions = isPool(pool) ? pool : { margin, onWarning, ...pool };
    this.#host = new Host({ host, aliases, tags, mountRoots }, poolOrOptions, this.#margins.vramBytes, this.#warn);
    this.#slots = new Slots({
      processor: processor as GpuProcessor,
      concurrency: settings.concurrency,
      timeoutMs,
      zombieTtlMs,
      hostName: host,
      onChange: () => this.#slotsChanged(),
    });
    this.#heartbeat = new Heartbeat(() => this.#beat().catch(this.#report), heartbeatMs);
    this.#link = new Link(name, bullOptions, this.#report, true);
    this.#ready = new Promise((resolve, reject) => {
      this.#failStart = reject;
      this.#start().then(resolve, reject);
    });
    void this.#ready.catch(async (error) => {
      if (this.#closing) return;
      this.#report(error);
      await this.close(true);
    });
  }

  /** Settles once the fleet knows this worker. A worker that cannot start rejects, and closes itself. */
  waitUntilReady(): Promise<void> {
    return this.#ready;
  }

  /**
   * Takes no more jobs, waits for those that it has, and goes offline. With `force`, also in a second call, it aborts
   * their signals and does not wait: they stall, and run again.
   */
  close(force = false): Promise<void> {
    this.#closing ??= this.#close();
    if (force) this.#stopWaiting();
    return this.#closing;
  }

  async #start(): Promise<void> {
    const [state] = await Promise.all([this.#host.describe(), this.#link.ready()]);
    if (this.#closing) return;
    this.#state = state;
    await this.#announce(this.#onlineForMs);
    const roster = await readRoster(this.#link, this.#warn);
    const replaced = roster.filter((worker) => isReplaced(worker, roster));
    await forget(this.#link, replaced);
    if (this.#closing) return;

    const common = { link: this.#link, slots: this.#slots };
    const placement: Placement = new Placement(
      {
        ...common,
        host: this.#host,
        margins: this.#margins,
        limit: this.#limit,
        label: shorten(`queue ${this.name}`, LONGEST_LABEL),
        onGrant: () => dispatcher.wake(),
        onRefusal: (classWorker, error) => dispatcher.refused(classWorker, error),
      },
      state,
    );
    const classWorkers = new ClassWorkers({
      ...common,
      simulated: state.simulated,
      open: (classId, needs) => this.#openClassWorker(classId, needs),
      couldRun: (demand) => placement.couldRun(demand),
      warn: this.#warn,
    });
    const idlePollMs = this.#bullOptions.drainDelay * 1000;
    const dispatcher = new Dispatcher({
      ...common,
      workerId: this.id,
      classWorkers,
      placement,
      idlePollMs,
      report: this.#report,
    });
    this.#running = { placement, classWorkers, dispatcher };
    void dispatcher.run();
    this.#heartbeat.schedule();
  }

  #openClassWorker(classId: string, needs: ClassNeeds): ClassWorker {
    const classWorker = new ClassWorker(this.#link, classId, needs, this.#bullOptions);
    classWorker.bullmq.on('error', this.#report);
    for (const event of JOB_EVENTS) {
      classWorker.bullmq.on(event, (...args: unknown[]) => (this as EventEmitter).emit(event, ...args));
    }
    return classWorker;
  }

  async #beat(): Promise<void> {
    this.#state = await this.#host.describe();
    this.#running?.placement.update(this.#state);
    if (!this.#closed) await this.#announce(this.#onlineForMs);
  }

  async #announce(onlineForMs: number): Promise<void> {
    if (!this.#state) return;
    const { holds } = this.#slots;
    const parkedJobs = holds.filter(({ parked }) => parked).length;
    const load = { concurrency: this.#bullOptions.concurrency, activeJobs: holds.length - parkedJobs, parkedJobs };
    await announce(this.#link, this.id, { ...this.#state, ...load }, onlineForMs);
  }

  #slotsChanged(): void {
    this.#running?.dispatcher.wake();
    this.#heartbeat.soon();
    // A job that outlives the worker keeps its lease to its end.
    if (this.#closed && this.#slots.holds.length === 0) void this.#host.close();
  }

  async #close(): Promise<void> {
    this.#failStart(closedError());
    const forced = new Promise<true>((resolve) => {
      this.#stopWaiting = () => resolve(true);
    });
    const force = (await Promise.race([forced, this.#running?.dispatcher.stop()])) ?? false;
    this.#closed = true;
    this.#heartbeat.stop();
    if (force) this.#slots.abortAll(closedError());
    await this.#running?.classWorkers.close();
    const heard = this.#link.connected && (await this.#sayGoodbye());
    await this.#link.close(force || !heard);
    this.#slotsChanged();
  }

  /** False if Redis did not answer in time. The worker then goes offline by its silence. */
  #sayGoodbye(): Promise<boolean> {
    // It may have taken a marker that it will not act on.
    const classIds = this.#running?.classWorkers.eligible.map(({ classId }) => classId) ?? [];
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, GOODBYE_MS, false);
      Promise.all([this.#announce(0), wakeClasses(this.#link, classIds)])
        .then(
          () => resolve(true),
          () => resolve(false),
        )
        .finally(() => clearTimeout(timer));
    });
  }
}
