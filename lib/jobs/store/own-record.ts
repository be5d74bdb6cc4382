// The record of the job that this process runs. It holds the file's lock, by which others know that it lives.
import { closeSync, fstatSync, openSync, readFileSync, rmSync, writeSync } from 'node:fs';
import { ADDON_REMEDY, native } from '../../native';
import { identify } from '../../process/index';
import { ending, JobsFolder, jobsUnavailable, ONLY_OWNER, pidScope } from './folder';
import { lineOf, parseJob, type StoredJob, VERSION } from './format';

export type NewJob = Pick<
  StoredJob,
  'id' | 'label' | 'detached' | 'rerunOf' | 'command' | 'flags' | 'folder' | 'vramBytes' | 'priority' | 'graceMs'
>;

const NOT_STARTED = {
  state: 'waiting',
  startedAtMs: null,
  peakBytes: null,
  attempts: 0,
  leaseId: null,
  endedAtMs: null,
  status: null,
  outcome: null,
  cancelRequested: false,
  priorityRequested: null,
} as const;

export class OwnRecord {
  readonly folder = new JobsFolder();
  #job: StoredJob;
  readonly #fd: number;
  /** The file's size, unless another process has added a request to it. */
  #knownBytes = 0;

  /** Throws `JOBS_UNAVAILABLE`. */
  constructor(job: NewJob) {
    const path = this.folder.activePath(job.id);
    try {
      const { addon } = native();
      if (!addon) throw new Error(`they need the addon. ${ADDON_REMEDY}`);
      const simulated = Boolean(process.env.VRAMKIT_SIMULATE);
      const runner = { runner: identify(process.pid), pidScope: pidScope(), processes: [] };
      this.#job = { version: VERSION, ...job, simulated, queuedAtMs: Date.now(), cards: [], ...runner, ...NOT_STARTED };
      this.folder.create();
      this.#fd = openSync(path, 'ax+', ONLY_OWNER);
      // Readers leave an empty file alone, so nobody else has the lock.
      addon.tryLock(this.#fd, true);
    } catch (cause) {
      throw jobsUnavailable(cause);
    }
    try {
      this.#append(this.#job);
    } catch (cause) {
      this.discard();
      throw jobsUnavailable(cause);
    }
  }

  get job(): StoredJob {
    return this.#job;
  }

  /** Never fails: on a full disk the job goes on, and its record is behind. */
  update(change: Partial<StoredJob>): void {
    this.#job = { ...this.#job, ...change };
    try {
      this.#append(change);
    } catch {}
  }

  /** Takes in what other processes have asked for. While they have not, it costs one stat. */
  readRequests(): void {
    try {
      const { size } = fstatSync(this.#fd);
      if (size === this.#knownBytes) return;
      const { cancelRequested, priorityRequested } = parseJob(
        readFileSync(this.folder.activePath(this.#job.id), 'utf8'),
      );
      this.#job = { ...this.#job, cancelRequested, priorityRequested };
      this.#knownBytes = size;
    } catch {} // The next look tries again.
  }

  end(end: Pick<StoredJob, 'status' | 'outcome'>): void {
    this.update(ending(this.#job, end));
    try {
      this.folder.archive(this.#job);
    } catch {} // The next reader moves it.
    closeSync(this.#fd);
  }

  /** For a job whose id nobody has been told. */
  discard(): void {
    closeSync(this.#fd);
    rmSync(this.folder.activePath(this.#job.id), { force: true });
  }

  #append(change: Partial<StoredJob>): void {
    const line = Buffer.from(lineOf(change));
    const written = writeSync(this.#fd, line);
    this.#knownBytes += written;
    if (written < line.length) throw new Error('there is no room for a whole record');
  }
}
