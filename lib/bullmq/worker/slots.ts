// The jobs that a worker runs, each holding a slot and a lease.
import { stat } from 'node:fs/promises';
import { UnrecoverableError, WaitingError } from 'bullmq';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { hasPrograms, limitLease, releaseAfterJob } from '../../leases/index';
import type { Demand } from '../../match/input';
import { printable } from '../../text/printable';
import { formatDuration } from '../../text/quantities';
import { mirrorPriority, type Rank } from '../rank';
import { checkVersion, FORMAT_VERSION } from '../store/format';
import type { GpuJob, GpuProcessor, JobLease } from '../types';
import type { ClassWorker } from './class-worker';

interface Hold {
  rank: Rank;
  demand: Demand;
  lease: JobLease;
  abort: AbortController;
  /** Its job has been given up on, and may still be running. */
  parked: boolean;
}

interface SlotsSettings {
  processor: GpuProcessor;
  concurrency: number;
  timeoutMs: number | undefined;
  zombieTtlMs: number;
  hostName: string;
  onChange(): void;
}

async function checkFolder(cwd: string, hostName: string): Promise<void> {
  const fault = await stat(cwd).then((found) => (found.isDirectory() ? undefined : 'ENOTDIR'), codeOf);
  if (!fault) return;
  const message = `The folder "${cwd}" is not there on ${hostName} (${fault}). Mount it, or set that worker's mountRoots.`;
  throw new VramkitError('UNSCHEDULABLE', printable(message));
}

/** A job added straight to a class's queue has no version, and needs what its class does. */
function checkFormat({ opts }: GpuJob): void {
  try {
    checkVersion((opts as { vramkitVersion?: unknown }).vramkitVersion ?? FORMAT_VERSION);
  } catch (error) {
    throw new UnrecoverableError(`The job cannot be run: ${messageOf(error)}, then retry it.`);
  }
}

function lostLockError({ id }: GpuJob, hostName: string): DOMException {
  const message =
    `Job ${id} lost its lock on ${hostName}, so this run will not be recorded. That happens when a worker blocks the ` +
    'event loop, or cannot reach Redis, for longer than its lockDuration.';
  return new DOMException(printable(message), 'AbortError');
}

export class Slots {
  readonly #settings: SlotsSettings;
  readonly #holds = new Set<Hold>();

  constructor(settings: SlotsSettings) {
    this.#settings = settings;
  }

  get holds(): Hold[] {
    return [...this.#holds];
  }

  get free(): number {
    return this.#settings.concurrency - this.#holds.size;
  }

  /** Takes a slot at once. Settles when BullMQ has recorded the outcome; a parked job keeps its slot past that. */
  async run(classWorker: ClassWorker, job: GpuJob, lease: JobLease): Promise<void> {
    const rank = { priority: mirrorPriority(job.priority), timestamp: job.timestamp, id: job.id as string };
    const hold = { rank, demand: classWorker.demand, lease, abort: new AbortController(), parked: false };
    this.#holds.add(hold);
    this.#settings.onChange();
    try {
      await classWorker.bullmq.process(job, () => this.#attemptWhileLocked(classWorker, job, hold));
    } finally {
      if (!hold.parked) this.#vacate(hold);
    }
  }

  abortAll(reason: unknown): void {
    for (const { abort } of this.#holds) abort.abort(reason);
  }

  /** A run that loses its lock is aborted. It keeps its slot and its lease until it ends, as it may still use the GPU. */
  #attemptWhileLocked(classWorker: ClassWorker, job: GpuJob, hold: Hold): Promise<unknown> {
    let lost = false;
    const stopKeeping = classWorker.keepLock(job, () => {
      lost = true;
      const error = lostLockError(job, this.#settings.hostName);
      hold.abort.abort(error);
      classWorker.bullmq.emit('error', error);
    });
    // After a forced close the job must stall, even if its processor goes on.
    hold.abort.signal.addEventListener('abort', stopKeeping);
    return this.#attempt(job, hold).finally(() => {
      stopKeeping();
      // BullMQ records no outcome for this error. What an aborted run returns or throws is not the job's outcome.
      if (lost) throw new WaitingError();
    });
  }

  #attempt(job: GpuJob, hold: Hold): Promise<unknown> {
    const { processor, hostName, zombieTtlMs } = this.#settings;
    const { cwd, timeoutMs = this.#settings.timeoutMs } = job.opts;
    const { signal } = hold.abort;
    const work = async () => {
      checkFormat(job);
      if (cwd !== undefined) await checkFolder(cwd, hostName);
      signal.throwIfAborted();
      if (job.opts.limit && hold.lease.device) limitLease(hold.lease);
      return processor(job, hold.lease, signal);
    };

    return new Promise((resolve, reject) => {
      let timer: NodeJS.Timeout | undefined;
      const timeOut = (afterMs: number) => {
        const error = new DOMException(
          `The job timed out after ${formatDuration(afterMs)} on ${hostName}.`,
          'TimeoutError',
        );
        hold.parked = true;
        timer = setTimeout(() => this.#vacate(hold), zombieTtlMs).unref();
        reject(error);
        hold.abort.abort(error);
        this.#settings.onChange();
      };
      if (timeoutMs !== undefined) timer = setTimeout(timeOut, timeoutMs, timeoutMs).unref();
      const ended = () => {
        clearTimeout(timer);
        this.#vacate(hold);
      };
      // BullMQ reads the message of whatever is thrown.
      const asError = (thrown: unknown) => (typeof thrown === 'object' && thrown ? thrown : new Error(String(thrown)));
      void work()
        .finally(ended)
        .then(resolve, (thrown) => reject(asError(thrown)));
    });
  }

  #vacate(hold: Hold): void {
    if (!this.#holds.delete(hold)) return;
    // A processor that was aborted has not seen its work to the end, so a process that it attached may still be at it.
    if (hold.abort.signal.aborted || hasPrograms(hold.lease)) releaseAfterJob(hold.lease);
    else void hold.lease.release();
    this.#settings.onChange();
  }
}
