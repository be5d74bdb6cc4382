import { EventEmitter } from 'node:events';
import type { JobType, Queue, QueueOptions } from 'bullmq';
import { VramkitError, type Warning } from '../errors';
import { checkCwd, contentionWarning, preflight } from '../match/admission';
import type { Margins } from '../match/types';
import * as check from '../options/check';
import { nearest } from '../text/nearest';
import { printable } from '../text/printable';
import { exactNeeds, roundedNeeds } from './job-class';
import { checkJobOptions, checkQueueName, checkQueueOptions } from './options';
import { mirrorPriority } from './rank';
import { idOfOtherKind, SIMULATED_BY_ENVIRONMENT, workersOfKind } from './simulation';
import { readClasses, registerClass, UNUSED_MS } from './store/classes';
import { FORMAT_VERSION } from './store/format';
import { Link } from './store/link';
import { wakeWorkers } from './store/markers';
import { forget, isReplaced, isSameHost, readRoster } from './store/roster';
import type { AddedJob, FleetWorker, GpuJob, GpuJobOptions, GpuQueueOptions } from './types';
import { errorReporter, sparingWarner } from './warnings';

const STATES: JobType[] = ['waiting', 'active', 'delayed', 'completed', 'failed'];
const checkStates = check.arrayOf(check.oneOf([...STATES, 'prioritized', 'waiting-children']));

// Every job here has a priority, and BullMQ gives `lifo` no effect on those.
const LIFO_IGNORED = {
  code: 'LIFO_IGNORED',
  message: 'lifo has no effect in a fleet, where jobs run by priority and then by age. Give the job a higher priority.',
};

const VRAM_IN_DATA = {
  code: 'VRAM_IN_DATA',
  message:
    "the job's data has vram and its options do not, so it runs with no GPU. The options are add's third argument.",
};

/** Adds jobs that go only to a `GpuWorker` of the same name that can hold them. */
export class GpuQueue<Data = unknown, Result = unknown> extends EventEmitter<{ error: [error: Error] }> {
  readonly name: string;
  readonly #link: Link;
  readonly #bullOptions: QueueOptions;
  readonly #defaults: GpuJobOptions;
  readonly #margins: Margins | undefined;
  readonly #simulated: boolean;
  readonly #simulatedByEnvironment: boolean;
  readonly #warn: (warning: Warning) => void;
  readonly #report: (error: unknown) => void;
  readonly #queues = new Map<string, Queue>();
  readonly #adding = new Set<Promise<unknown>>();
  #nextRoster: Promise<FleetWorker[]> | undefined;
  #closing: Promise<void> | undefined;

  constructor(name: string, options: GpuQueueOptions) {
    super();
    this.name = checkQueueName(name, 'name');
    const {
      defaultJobOptions = {},
      margins,
      simulated,
      onWarning,
      ...bullOptions
    } = checkQueueOptions(options, 'options');
    this.#bullOptions = bullOptions;
    this.#defaults = defaultJobOptions;
    this.#margins = margins;
    this.#simulatedByEnvironment = simulated === undefined && Boolean(process.env.VRAMKIT_SIMULATE);
    this.#simulated = simulated ?? this.#simulatedByEnvironment;
    this.#warn = onWarning ?? sparingWarner();
    this.#report = errorReporter(this as EventEmitter, this.#warn);
    this.#link = new Link(name, bullOptions, this.#report);
  }

  waitUntilReady(): Promise<void> {
    return this.#link.ready();
  }

  /** `UNSCHEDULABLE` if no known worker, online or not, could ever run the job. */
  async add(jobName: string, data: Data, options?: GpuJobOptions): Promise<AddedJob<Data, Result>> {
    this.#checkOpen();
    check.text(jobName, 'jobName');
    const adding = this.#add(jobName, data, { ...this.#defaults, ...checkJobOptions(options, 'options') });
    this.#adding.add(adding);
    return adding.finally(() => this.#adding.delete(adding));
  }

  /** Every worker that has announced itself and has not been forgotten. */
  async workers(): Promise<FleetWorker[]> {
    this.#checkOpen();
    return structuredClone(await this.#roster());
  }

  /** Forgets an offline host, so that jobs which only it could run are refused. Those that are queued stay. */
  async forgetWorker(host: string): Promise<void> {
    this.#checkOpen();
    check.name(host, 'host');
    const roster = await readRoster(this.#link, this.#warn);
    const named = roster.filter((worker) => worker.host === host);
    const refuse = (why: string) => new VramkitError('INVALID_OPTION', printable(`cannot forget "${host}": ${why}`));
    const offline = named.filter((worker) => !named.some((other) => other.online && isSameHost(other, worker)));
    if (offline.length > 0) return forget(this.#link, offline);
    if (named.length > 0) throw refuse('it is online. Close its worker first.');
    const hosts = roster.map((worker) => worker.host);
    throw refuse(hosts.length > 0 ? `it is not known. Did you mean "${nearest(host, hosts)}"?` : 'no worker is known.');
  }

  async getJob(id: string): Promise<GpuJob<Data, Result> | undefined> {
    this.#checkOpen();
    return (await this.#find(check.name(id, 'id')))?.job;
  }

  /** Over all classes. `waiting` includes what BullMQ calls prioritized, which every job here is. */
  async getJobCounts(...states: JobType[]): Promise<Record<string, number>> {
    const wanted = states.length > 0 ? checkStates(states, 'states') : STATES;
    const each = await Promise.all((await this.queues()).map((queue) => queue.getJobCounts(...wanted, 'prioritized')));
    const total = (state: string) => each.reduce((sum, counts) => sum + (counts[state] ?? 0), 0);
    const count = (state: string) => total(state) + (state === 'waiting' ? total('prioritized') : 0);
    return Object.fromEntries(wanted.map((state) => [state, count(state)]));
  }

  /** The BullMQ queue of each class, to list, clean or pause. They are closed with this one. */
  async queues(): Promise<Queue[]> {
    this.#checkOpen();
    return (await readClasses(this.#link, this.#warn)).map(({ id }) => this.#queueOf(id));
  }

  /** Waits for the jobs that are being added. */
  close(): Promise<void> {
    this.#closing ??= (async () => {
      await Promise.allSettled(this.#adding);
      await Promise.all([...this.#queues.values()].map((queue) => queue.close()));
      await this.#link.close(false);
    })();
    return this.#closing;
  }

  async #add(jobName: string, data: Data, options: GpuJobOptions): Promise<AddedJob<Data, Result>> {
    const { vram, ram, cpus, host, requires, cwd, priority = 0, ...rest } = options;
    const needs = exactNeeds({ vram, ram, cpus, host, requires, cwd });
    const roster = await this.#roster();
    if (rest.jobId !== undefined) {
      // BullMQ would find its twin only within one class.
      const twin = await this.#find(rest.jobId);
      if (twin?.simulated === this.#simulated) return Object.assign(twin.job, { warning: null });
      if (twin) throw idOfOtherKind(rest.jobId, this.#simulated);
    }

    const workers = workersOfKind(roster, this.#simulated);
    const refusal = preflight(needs, workers, this.#margins) ?? checkCwd(needs, workers, this.#margins);
    if (refusal) throw new VramkitError('UNSCHEDULABLE', refusal.message, { cause: refusal });
    const warning = contentionWarning(needs, workers, this.#margins);
    if (warning) this.#warn(warning);

    if (this.#simulatedByEnvironment && workers.length === 0) this.#warn(SIMULATED_BY_ENVIRONMENT);
    if (rest.lifo) this.#warn(LIFO_IGNORED);
    if (vram === undefined && !requires && (data as { vram?: unknown } | null)?.vram) this.#warn(VRAM_IN_DATA);

    const rounded = roundedNeeds(needs, workers, this.#margins);
    const register = () => registerClass(this.#link, needs, rounded, this.#simulated);
    const startedAt = Date.now();
    const { id, isNew } = await register();
    const stored = { ...rest, cwd: needs.cwd, priority: mirrorPriority(priority), vramkitVersion: FORMAT_VERSION };
    const job = await this.#queueOf(id).add(jobName, data, stored);
    // The job is in. What fails from here on only delays it, and must not make the caller add it again.
    if (Date.now() - startedAt > UNUSED_MS / 2) await register().catch(this.#report);
    if (isNew) await this.#tellOfNewClass().catch(this.#report);
    return Object.assign(job, { warning });
  }

  async #tellOfNewClass(): Promise<void> {
    const online = (await this.#roster()).flatMap(({ id, online }) => (online ? id : []));
    await wakeWorkers(this.#link, online);
  }

  /** Callers of one moment share a reading. It is never from before the call. */
  #roster(): Promise<FleetWorker[]> {
    this.#nextRoster ??= Promise.resolve().then(async () => {
      this.#nextRoster = undefined;
      const roster = await readRoster(this.#link, this.#warn);
      return roster.filter((worker) => !isReplaced(worker, roster));
    });
    return this.#nextRoster;
  }

  async #find(id: string): Promise<{ job: GpuJob<Data, Result>; simulated: boolean } | undefined> {
    const classes = await readClasses(this.#link, this.#warn);
    const found = await Promise.all(
      classes.map(async ({ id: classId, simulated }) => {
        const job = await this.#queueOf(classId).getJob(id);
        return job && { job, simulated };
      }),
    );
    return found.find(Boolean);
  }

  #queueOf(classId: string): Queue {
    let queue = this.#queues.get(classId);
    if (!queue || queue.closing) {
      queue = this.#link.openQueue(classId, this.#bullOptions);
      this.#queues.set(classId, queue.on('error', this.#report));
    }
    return queue;
  }

  #checkOpen(): void {
    if (this.#closing) throw new VramkitError('POOL_CLOSED', 'the queue has been closed. Create a new one.');
  }
}
