// What one process does to a job that another runs. It goes by the user's own records, and never by the ledger.
import { VramkitError } from '../errors';
import { hostStatus } from '../leases/index';
import { type Clock, isRunning, systemClock, trySignal } from '../process/index';
import { printable, shorten } from '../text/printable';
import { DEFAULT_GRACE_MS } from './command';
import { WAKE_SIGNAL } from './listing';
import { pidScope } from './store/folder';
import { JobReader, type SeenJob, unattendedProcesses } from './store/reader';

const LONGEST_PAUSE_MS = 200;
/** A runner that has not taken up a new priority within this time is suspended. */
const ANSWER_MS = 3000;

/** The user under whose name the ledger has this job, if any. */
async function ownerOf(id: string): Promise<string | undefined> {
  const status = await hostStatus({ onWarning: () => {} }).catch(() => undefined);
  const claim = status && [...status.leases, ...status.waiting].find(({ jobId }) => jobId === id);
  return claim && (claim.user ?? 'another user');
}

function signalRunner(job: SeenJob, signal: NodeJS.Signals): boolean {
  const isReachable = process.platform === 'linux' && job.hasRunner && job.pidScope === pidScope();
  return isReachable && isRunning(job.runner) && trySignal(job.runner.pid, signal);
}

export class JobControl {
  readonly reader = new JobReader();
  readonly #clock: Clock;

  constructor(clock = systemClock) {
    this.#clock = clock;
  }

  /** Rejects with `UNKNOWN_JOB` unless every id is one of this user's jobs. */
  async get(ids: string[]): Promise<SeenJob[]> {
    const jobs: SeenJob[] = [];
    for (const id of new Set(ids)) {
      const job = this.reader.find(id);
      if (job) jobs.push(job);
      else throw await this.#unknown(id);
    }
    return jobs;
  }

  /** The jobs that wait or run, or have left processes running. */
  unfinished(): SeenJob[] {
    return this.reader.list().jobs.filter((job) => job.state !== 'ended' || unattendedProcesses(job));
  }

  /** The detached jobs that ended badly, unless they were cancelled or have been run again. */
  failed(options: { all: boolean }): SeenJob[] {
    const { jobs } = this.reader.list(options);
    const rerun = new Set(jobs.map(({ rerunOf }) => rerunOf));
    const isBad = ({ outcome }: SeenJob) => outcome !== null && outcome !== 'succeeded' && outcome !== 'cancelled';
    return jobs.filter((job) => job.detached && isBad(job) && !rerun.has(job.id));
  }

  /** Resolves with the job once it has ended. */
  ended(job: SeenJob): Promise<SeenJob> {
    return this.#watch(job, ({ state }) => state === 'ended');
  }

  /** Resolves with the jobs once they have ended, and all their processes are gone. */
  async cancel(jobs: SeenJob[]): Promise<SeenJob[]> {
    // Those that wait are told first, or one of them would start in the room of another that was running.
    const waitingFirst = jobs.toSorted((a, b) => Number(b.state === 'waiting') - Number(a.state === 'waiting'));
    for (const job of waitingFirst) this.#requestCancel(job);
    for (const job of waitingFirst) for (const signal of ['SIGCONT', WAKE_SIGNAL] as const) signalRunner(job, signal);
    return Promise.all(jobs.map((job) => this.#finishCancelling(job)));
  }

  /** Resolves with false if the job's runner does not answer. It then takes the priority once it is continued. */
  async setPriority(job: SeenJob, priority: number): Promise<boolean> {
    if (job.state !== 'waiting') {
      const state = job.state === 'ended' ? 'has ended' : 'is running';
      throw new VramkitError('INVALID_JOB_STATE', `job ${job.id} ${state}, and only a waiting job can be moved.`);
    }
    this.reader.amend(job.id, { priorityRequested: priority });
    signalRunner(job, WAKE_SIGNAL);
    const dueAtMs = this.#clock.now() + ANSWER_MS;
    const isSettled = (seen: SeenJob) => seen.priority === priority || seen.state === 'ended';
    return isSettled(await this.#watch(job, (seen) => isSettled(seen) || this.#clock.now() > dueAtMs));
  }

  /** On a full disk, a runner that we can reach is told as `kill` would tell it. Its job then counts as interrupted. */
  #requestCancel(job: SeenJob): void {
    try {
      if (job.state !== 'ended') this.reader.amend(job.id, { cancelRequested: true });
    } catch (error) {
      if (job.hasRunner && !signalRunner(job, 'SIGTERM')) throw error;
    }
  }

  /** The runner stops its job. If it is gone, or dies meanwhile, or the command has left processes behind, we do. */
  async #finishCancelling(job: SeenJob): Promise<SeenJob> {
    const unattended = await this.#watch(job, ({ hasRunner }) => !hasRunner);
    const graceMs = unattended.graceMs ?? DEFAULT_GRACE_MS;
    await unattendedProcesses(unattended)?.stop({ reason: 'cancelled', graceMs });
    return this.ended(unattended);
  }

  async #watch(job: SeenJob, isDone: (seen: SeenJob) => boolean): Promise<SeenJob> {
    let seen = job;
    for (let pauseMs = 10; !isDone(seen); pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
      await this.#clock.sleep(pauseMs);
      [seen] = (await this.get([job.id])) as [SeenJob];
    }
    return seen;
  }

  async #unknown(id: string): Promise<VramkitError> {
    const owner = await ownerOf(id);
    const why = owner
      ? `job ${id} belongs to ${owner}, and is not among the jobs in ${this.reader.folder.path}. Only its owner can act on it, with the VRAMKIT_JOBS that it was started with.`
      : `you have no job "${shorten(id, 40)}". \`vramkit jobs --all\` lists yours.`;
    return new VramkitError('UNKNOWN_JOB', printable(why));
  }
}
