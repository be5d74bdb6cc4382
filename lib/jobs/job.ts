// A job from its request to its result. It starts again in its old place if it is preempted, and again with more memory
// if it runs out of its reservation.
import { codeOf } from '../errors';
import { pinFolder } from '../find-command';
import type { JobRecord } from '../history/index';
import { Deadline, type OpenPool, type Terms } from '../leases/index';
import { type Reached, statusOfSignal } from '../process/index';
import type { Command } from './command';
import { type SpawnControl, spawnJob } from './spawn';
import type { JobSpec, TryEnd } from './types';

const DEFAULT_PREEMPTION_GRACE_MS = 30_000;
/** Each helper process takes some milliseconds to start, so a command that ends within this time can go without them. */
export const HELPERS_AFTER_MS = 20;

export interface JobOptions
  extends Pick<SpawnControl, 'adopted' | 'keeperDelayMs' | 'ignoresHangUp' | 'leavesNothing' | 'onEvent'> {
  /** What `vramkit status` and the history know it by. */
  id?: string;
  /** It is stopped once its command has run for this long, and is then not retried. Each start has the whole time. */
  timeMs?: number;
  /** How often it is queued again after running out of its reservation. Default: 0. */
  retries?: number;
  /** It steps aside for any request of a higher priority. Default: false. */
  preemptible?: boolean;
}

/** The reason for a stop that was given none, or that came from a signal. */
export class JobStopped extends Error {
  readonly signal: NodeJS.Signals;

  constructor(signal: NodeJS.Signals) {
    super(`the job was stopped by ${signal} before it started`);
    this.signal = signal;
  }
}

export class Job {
  /** How its last try ended. Rejects if a try cannot be started, or if the job is stopped while it waits. */
  readonly result: Promise<TryEnd>;
  readonly #pool: OpenPool;
  #spec: JobSpec;
  readonly #options: JobOptions;
  readonly #stopped = new AbortController();
  /** Undefined while it waits. */
  #running: Command | undefined;

  /** Puts the job into the queue. Its request's `signal` is not used: call `stop`. */
  constructor(pool: OpenPool, spec: JobSpec, options: JobOptions = {}) {
    this.#pool = pool;
    this.#spec = {
      ...spec,
      request: { ...spec.request, signal: this.#stopped.signal },
      options: pinFolder(spec.options),
    };
    this.#options = options;
    this.result = this.#runWithRetries();
  }

  /** Stops the job's processes, or takes it out of the queue. Its result then rejects with `reason`. */
  stop({ reason }: { reason: unknown } = { reason: new JobStopped('SIGTERM') }): void {
    if (this.#stopped.signal.aborted) return;
    this.#stopped.abort(reason);
    void this.#running?.stop();
  }

  /** Moves the job if it waits now, and holds for its later tries. */
  setPriority(priority: number): void {
    this.#spec = { ...this.#spec, request: { ...this.#spec.request, priority } };
    if (this.#options.id) this.#pool.setPriority(this.#options.id, priority);
  }

  /** A job that waits ends by the signal, just as a program that had no handler would be. */
  handOn(signal: NodeJS.Signals, reached: Promise<Reached>): void {
    const harmless = signal === 'SIGHUP' && this.#options.ignoresHangUp === true;
    if (this.#running) void this.#running.handOn(signal, reached, harmless);
    else if (!harmless) this.stop({ reason: new JobStopped(signal) });
  }

  async #runWithRetries(): Promise<TryEnd> {
    const { retries = 0, onEvent } = this.#options;
    let last = await this.#runUntilNotPreempted();
    while (last.record.outcome === 'out-of-reservation' && last.record.attempts <= retries && !last.cancelled) {
      onEvent?.({ kind: 'retrying', retry: last.record.attempts, retries });
      try {
        last = await this.#runUntilNotPreempted(last.record);
      } catch (error) {
        if (codeOf(error) !== 'NEVER_FITS') throw error;
        onEvent?.({ kind: 'too-large', wantedBytes: last.record.wantedBytes });
        break;
      }
    }
    return last;
  }

  async #runUntilNotPreempted(earlierTry?: JobRecord): Promise<TryEnd> {
    const { id: jobId, retries = 0, preemptible, timeMs, ...control } = this.#options;
    const graceMs = this.#spec.request?.graceMs ?? DEFAULT_PREEMPTION_GRACE_MS;
    let place: Terms['place'];
    const onPreempt = (oldPlace: Terms['place']) => {
      place = oldPlace;
      if (this.#running?.preempt(graceMs))
        control.onEvent?.({ kind: 'preempted', requeues: !this.#running.isCancelled });
    };
    const preemption = preemptible ? { graceMs, onPreempt } : undefined;
    const retry = { earlierTry, isLastTry: earlierTry?.attempts === retries };
    const willRetry = (earlierTry?.attempts ?? 0) < retries;
    for (;;) {
      const end = await this.#runOnce({ ...control, retry, willRetry, terms: { jobId, preemption, place } }, timeMs);
      if (end.stoppedFor === 'preempted' && !end.cancelled) continue;
      // A job that is stopped, saves its work and exits with 0 has not finished, and must not seem to have.
      const isUnfinished = end.stoppedFor === 'preempted' || end.stoppedFor === 'cancelled';
      return isUnfinished ? { ...end, status: end.status || statusOfSignal('SIGTERM') } : end;
    }
  }

  async #runOnce(control: SpawnControl, timeMs = Infinity): Promise<TryEnd> {
    const { onEvent } = control;
    this.#running = undefined;
    onEvent?.({ kind: 'queued' });
    const { command: running, ended } = await spawnJob(this.#pool, this.#spec, control);
    this.#running = running;
    running.child.on('error', (error) => onEvent?.({ kind: 'cannot-signal', error }));
    if (this.#stopped.signal.aborted) void running.stop();
    const timeLimit = new Deadline(() => void running.stop('out-of-time'));
    timeLimit.setWithin(timeMs);
    running.child.once('exit', () => timeLimit.cancel());
    onEvent?.({ kind: 'started', child: running.child });
    const end = await ended;
    onEvent?.({ kind: 'ended', ...end });
    return end;
  }
}
