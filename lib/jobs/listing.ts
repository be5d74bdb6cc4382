// Keeps a job's stored record in step with the job, and carries out what `cancel` and `priority` write into it.
import { identify } from '../process/index';
import type { Job } from './job';
import type { JobOutcome } from './store/format';
import { type NewJob, OwnRecord } from './store/own-record';
import { JobReader } from './store/reader';
import type { JobEvent, TryEnd } from './types';

/** Tells a runner to read its record now. A process that does not listen for it ignores it. */
export const WAKE_SIGNAL = 'SIGURG';
/** For a request whose signal cannot arrive, as on Windows or from another container. */
const POLL_MS = 1000;
/** One run in this many tidies the folder. */
const TIDY_EVERY = 100;

function outcomeOf({ stoppedFor, record }: TryEnd, wasCancelled: boolean): JobOutcome {
  if (stoppedFor === 'out-of-time') return stoppedFor;
  return wasCancelled && record.outcome === 'interrupted' ? 'cancelled' : record.outcome;
}

export class Listing {
  readonly #record: OwnRecord;
  readonly #poll: NodeJS.Timeout;
  #job: Job | undefined;

  /** Throws `JOBS_UNAVAILABLE`. */
  constructor(job: NewJob) {
    this.#record = new OwnRecord(job);
    this.#poll = setInterval(this.#obey, POLL_MS).unref();
    if (process.platform !== 'win32') process.on(WAKE_SIGNAL, this.#obey);
  }

  get id(): string {
    return this.#record.job.id;
  }

  control(job: Job): void {
    this.#job = job;
    this.#obey();
  }

  follow(event: JobEvent): void {
    const record = this.#record;
    if (event.kind === 'queued' && record.job.state !== 'waiting') record.update({ state: 'waiting' });
    // A job that was cancelled while it waited must not start, though the room came before the signal.
    if (event.kind === 'granted') this.#obey();
    if (event.kind === 'starting') {
      const { id: leaseId, devices, vramBytes } = event.lease;
      const cards = devices.map(({ index, uuid }) => (uuid?.startsWith('MIG-') ? uuid : String(index)));
      record.update({ state: 'running', startedAtMs: Date.now(), leaseId, cards, vramBytes });
    }
    if (event.kind === 'started') record.update({ processes: [identify(event.child.pid as number)] });
    if (event.kind === 'ended') {
      const { peakBytes, attempts } = event.record;
      record.update({ peakBytes, attempts, processes: event.leftBehind });
    }
  }

  /** `end` is how the last try ended, unless the job was stopped while it waited (`interrupted`), or failed to start. */
  close(status: number, end: TryEnd | 'interrupted' | 'failed'): void {
    this.#stopListening();
    const wasCancelled = this.#record.job.cancelRequested;
    const unstarted = end === 'interrupted' && wasCancelled ? 'cancelled' : end;
    const outcome = typeof unstarted === 'string' ? unstarted : outcomeOf(unstarted, wasCancelled);
    // A job whose report could not be written has failed.
    this.#record.end({ status, outcome: outcome === 'succeeded' && status !== 0 ? 'failed' : outcome });
    if (Math.random() < 1 / TIDY_EVERY) new JobReader(this.#record.folder).tidy();
  }

  discard(): void {
    this.#stopListening();
    this.#record.discard();
  }

  #stopListening(): void {
    clearInterval(this.#poll);
    this.#job = undefined;
  }

  readonly #obey = () => {
    if (!this.#job) return;
    this.#record.readRequests();
    const { cancelRequested, priorityRequested, priority } = this.#record.job;
    if (cancelRequested) this.#job.stop();
    if (priorityRequested === null || priorityRequested === priority) return;
    this.#job.setPriority(priorityRequested);
    this.#record.update({ priority: priorityRequested });
  };
}
