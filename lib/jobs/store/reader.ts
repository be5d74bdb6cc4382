// Reads a user's jobs from outside their processes, and closes the records of those whose runner was killed.
import { appendFileSync, closeSync, constants, openSync, readFileSync, rmSync } from 'node:fs';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { marksOf } from '../../leases/index';
import { ADDON_REMEDY, native } from '../../native';
import { Supervisor } from '../../process/index';
import { decodeText } from '../../text/decode';
import { printable } from '../../text/printable';
import { type EndedFile, ending, isJobId, JobsFolder, jobsUnavailable, pidScope } from './folder';
import { lineOf, parseJob, type StoredJob } from './format';

const DAY_MS = 86_400_000;
/** A job in the foreground has no log, and a CI runner has thousands of them. */
const FOREGROUND_KEPT_MS = 7 * DAY_MS;

export interface SeenJob extends StoredJob {
  /** Its `vramkit run` lives. */
  hasRunner: boolean;
}

/** Windows says EPERM of a file that is being deleted. */
const isGone = (error: unknown) =>
  codeOf(error) === 'ENOENT' || (codeOf(error) === 'EPERM' && process.platform === 'win32');

/** For a job that has no runner: the supervisor of those of its processes that live. Undefined if there are none. */
export function unattendedProcesses(job: StoredJob): Supervisor | undefined {
  // The runner of a job that has ended may still be on its way out. That of any other is dead, and is named only
  // because no process of the job is older.
  const known = job.state === 'ended' ? job.processes : [job.runner, ...job.processes];
  // Windows reuses pids, and there a job's processes end with its runner.
  if (!job.leaseId || known.length === 0 || process.platform !== 'linux' || job.pidScope !== pidScope())
    return undefined;
  const supervisor = new Supervisor({ marks: marksOf(job.leaseId) });
  for (const each of known) supervisor.add(each);
  return supervisor.find().length > 0 ? supervisor : undefined;
}

/** The pids of the processes that a job which has ended has left running. */
export const leftRunning = (job: StoredJob): number[] =>
  (job.state === 'ended' && unattendedProcesses(job)?.members.map(({ pid }) => pid)) || [];

export class JobReader {
  readonly folder: JobsFolder;

  constructor(folder = new JobsFolder()) {
    this.folder = folder;
  }

  /** Undefined if this user has no such job. Throws `JOBS_UNAVAILABLE` if its file cannot be read. */
  find(id: string): SeenJob | undefined {
    if (!isJobId(id)) return undefined;
    const active = this.#readActive(id);
    if (active) return active;
    const file = this.folder.endedFiles().find((each) => each.id === id);
    return file && this.#readEnded(file);
  }

  /** In the order in which they were queued. Without `all`, those that ended over a day ago are left out. */
  list({ all = false } = {}): { jobs: SeenJob[]; unreadable: string[] } {
    const jobs = new Map<string, SeenJob>();
    const unreadable: string[] = [];
    const take = (read: () => SeenJob | undefined) => {
      try {
        const job = read();
        if (job) jobs.set(job.id, job);
      } catch (error) {
        unreadable.push(messageOf(error));
      }
    };
    for (const id of this.folder.activeIds()) take(() => this.#readActive(id));
    const sinceMs = all ? -Infinity : Date.now() - DAY_MS;
    for (const file of this.folder.endedFiles()) if (file.endedAtMs >= sinceMs) take(() => this.#readEnded(file));
    return { jobs: [...jobs.values()].sort((a, b) => a.queuedAtMs - b.queuedAtMs), unreadable };
  }

  /** Adds to the record of a job that has not ended. Does nothing if it has. */
  amend(id: string, change: Partial<StoredJob>): void {
    try {
      appendFileSync(this.folder.activePath(id), lineOf(change), {
        flag: (constants.O_WRONLY | constants.O_APPEND) as never,
      });
    } catch (error) {
      if (!isGone(error)) throw jobsUnavailable(error);
    }
  }

  /** Deletes the jobs that have ended, with their logs, but spares those of which a process still runs. */
  clean(): { deleted: number; spared: number } {
    const ended = this.list({ all: true }).jobs.filter(({ state }) => state === 'ended');
    const ids = new Set(ended.filter((job) => !unattendedProcesses(job)).map(({ id }) => id));
    for (const id of ids) {
      this.folder.removeLogs(id);
      // On a full disk its record could not be moved.
      rmSync(this.folder.activePath(id), { force: true });
    }
    for (const { id, path } of this.folder.endedFiles()) if (ids.has(id)) rmSync(path, { force: true });
    return { deleted: ids.size, spared: ended.length - ids.size };
  }

  /** Closes the records of killed jobs, and forgets old ones from the foreground. It touches no log, and never fails. */
  tidy(): void {
    try {
      for (const { detached, endedAtMs, path } of this.folder.endedFiles())
        if (!detached && Date.now() - endedAtMs > FOREGROUND_KEPT_MS) rmSync(path, { force: true });
      for (const id of this.folder.activeIds()) this.#readActive(id);
    } catch {}
  }

  #readEnded({ path }: EndedFile): SeenJob | undefined {
    return this.#reading(path, () => ({ ...parseJob(decodeText(readFileSync(path))), hasRunner: false }));
  }

  #readActive(id: string): SeenJob | undefined {
    const path = this.folder.activePath(id);
    const read = () => parseJob(decodeText(readFileSync(path)));
    return this.#reading(path, () => {
      // Its runner takes the lock before it writes the first line.
      if (!/}[\r\n]/.test(decodeText(readFileSync(path)))) return undefined;
      const hasRunner = isLocked(path);
      const job = read();
      if (hasRunner) return { ...job, hasRunner };
      if (job.state !== 'ended' && unattendedProcesses(job)) return { ...job, state: 'running', hasRunner };
      return { ...this.#close(job, read), hasRunner };
    });
  }

  /** For a job that has no runner and no process. On a full disk it is shown as ended all the same. */
  #close(job: StoredJob, readAgain: () => StoredJob): StoredJob {
    const outcome = job.cancelRequested ? 'cancelled' : 'lost';
    const end = job.state === 'ended' ? {} : { processes: [], ...ending(job, { status: null, outcome }) };
    try {
      if (job.state !== 'ended') this.amend(job.id, end);
      // Of several readers that end it at once, the first counts.
      const ended = readAgain();
      if (ended.state !== 'ended') return { ...job, ...end };
      this.folder.archive(ended);
      return ended;
    } catch {
      return { ...job, ...end };
    }
  }

  #reading(path: string, read: () => SeenJob | undefined): SeenJob | undefined {
    try {
      return read();
    } catch (cause) {
      if (isGone(cause)) return undefined;
      throw new VramkitError('JOBS_UNAVAILABLE', printable(`cannot read the job in ${path}: ${messageOf(cause)}`), {
        cause,
      });
    }
  }
}

function isLocked(path: string): boolean {
  const { addon } = native();
  if (!addon) throw new Error(`that needs the addon. ${ADDON_REMEDY}`);
  const fd = openSync(path, 'r');
  try {
    return !addon.tryLock(fd, false);
  } finally {
    closeSync(fd);
  }
}
