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
import { readClasses, registerClass, UNUSED_MS } from './store/classes';
import { FORMAT_VERSION } from './store/format';
import { Link } from './store/link';
import { wakeWorkers } from './store/markers';
import { forget, isReplaced, readRoster } from './store/roster';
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
  readonly #warn: (warning: Warning) => void;
  readonly #report: (error: unknown) => void;
  readonly #queues = new Map<string, Queue>();
  readonly #adding = new Set<Promise<unknown>>();
  #nextRoster: Promise<FleetWorker[]> | undefined;
  #closing: Promise<void> | undefined;

  constructor(name: string, options: GpuQueueOptions) {
    super();
    this.name = checkQueueName(name, 'name');
    const { defaultJobOptions = {}, margins, onWarning, ...bullOptions } = checkQueueOptions(options, 'options');
    this.#bullOptions = bullOptions;
    this.#defaults = defaultJobOptions;
    this.#margins = margins;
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
    if (named.some(({ online }) => online)) throw refuse('it is online. Close its worker first.');
    if (named.length > 0) return forget(this.#link, named);
    const hosts = roster.map((worker) => worker.host);
    throw refuse(hosts.length > 0 ? `it is not known. Did you mean "${nearest(host, hosts)}"?` : 'no worker is known.');
  }

  async getJob(id: string): Promise<GpuJob<Data, Result> | undefined> {
    this.#checkOpen();
    return this.#find(check.name(id, 'id'));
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
    return this.#allQueues();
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
    const workers = await this.#roster();
    // BullMQ would find its twin only within one class.
    const twin = rest.jobId === undefined ? undefined : await this.#find(rest.jobId);
    if (twin) return Object.assign(twin, { warning: null });

    const refusal = preflight(needs, workers, this.#margins) ?? checkCwd(needs, workers, this.#margins);
    if (refusal) throw new VramkitError('UNSCHEDULABLE', refusal.message, { cause: refusal });
    const warning = contentionWarning(needs, workers, this.#margins);
    if (warning) this.#warn(warning);

    if (rest.lifo) this.#warn(LIFO_IGNORED);
    if (vram === undefined && !requires && (data as { vram?: unknown } | null)?.vram) this.#warn(VRAM_IN_DATA);

    const register = () => registerClass(this.#link, needs, roundedNeeds(needs, workers, this.#margins));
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

  async #find(id: string): Promise<GpuJob<Data, Result> | undefined> {
    const found = await Promise.all((await this.#allQueues()).map((queue) => queue.getJob(id)));
    return found.find(Boolean);
  }

  async #allQueues(): Promise<Queue[]> {
    return (await readClasses(this.#link, this.#warn)).map(({ id }) => this.#queueOf(id));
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
