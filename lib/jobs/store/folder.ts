// The folder of one user's jobs: `active/` for those that have not ended, `ended/`, and `logs/`.
import { randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { userStateFolder } from '../../history/index';
import { pidNamespace } from '../../process/index';
import { lineOf, type StoredJob } from './format';

export const ONLY_OWNER = 0o600;
const ENDED_NAME = /^(\w+)\.(\d+)\.(detached|foreground)\.jsonl$/;

/** Eight characters, which are random, so that they differ between users and boots with no counter to share. */
export function newJobId(): string {
  const random = Number.parseInt(randomUUID().slice(-10), 16);
  // Without the letters i, l, o and u, no character can be misread for another.
  return [...random.toString(32).padStart(8, '0')]
    .map((digit) => '0123456789abcdefghjkmnpqrstvwxyz'[Number.parseInt(digit, 32)])
    .join('');
}

export const isJobId = (text: string) => /^[0-9a-z]{8}$/.test(text);

/** Differs between two processes whose pids may mean different things. */
export function pidScope(): string {
  const boot = process.platform === 'linux' ? readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim() : '';
  return `${boot} ${pidNamespace()}`;
}

export function jobsUnavailable(cause: unknown): VramkitError {
  const message = `the records of your jobs cannot be used: ${messageOf(cause)}. Set VRAMKIT_JOBS to a folder of your own.`;
  return cause instanceof VramkitError ? cause : new VramkitError('JOBS_UNAVAILABLE', message, { cause });
}

/** The name of an ended job's file says enough to pass over it without opening it. */
export interface EndedFile {
  id: string;
  endedAtMs: number;
  detached: boolean;
  path: string;
}

export class JobsFolder {
  readonly path: string;

  /** Throws `JOBS_UNAVAILABLE` if records are switched off, or the folder is another user's. */
  constructor() {
    const chosen = process.env.VRAMKIT_JOBS;
    if (chosen?.toLowerCase() === 'off') throw jobsUnavailable('VRAMKIT_JOBS is off');
    try {
      this.path = chosen ? resolve(chosen) : join(userStateFolder(), 'vramkit', 'jobs');
      // Its owner could plant a command for `rerun`, or a pid for `cancel`. Under `sudo -E`, HOME is another user's.
      const owner = statSync(this.path, { throwIfNoEntry: false })?.uid;
      if (owner !== undefined && process.getuid && owner !== process.getuid())
        throw new Error(`${this.path} belongs to the user with uid ${owner}`);
    } catch (cause) {
      throw jobsUnavailable(cause);
    }
  }

  create(): void {
    for (const part of ['active', 'ended', 'logs']) mkdirSync(join(this.path, part), { recursive: true, mode: 0o700 });
  }

  activePath(id: string): string {
    return join(this.path, 'active', `${id}.jsonl`);
  }

  /** `log` has the job's own output, and `remarks` what vramkit had to say of it. */
  logPath(id: string, kind: 'log' | 'remarks' = 'log'): string {
    return join(this.path, 'logs', `${id}.${kind}`);
  }

  activeIds(): string[] {
    return this.#names('active').flatMap((name) => /^(\w+)\.jsonl$/.exec(name)?.[1] ?? []);
  }

  endedFiles(): EndedFile[] {
    const folder = join(this.path, 'ended');
    return this.#names('ended').flatMap((name) => {
      const [, id, endedAtMs, kind] = ENDED_NAME.exec(name) ?? [];
      return id ? { id, endedAtMs: Number(endedAtMs), detached: kind === 'detached', path: `${folder}/${name}` } : [];
    });
  }

  /** Moves a job that has ended. A reader that looks in `active/` first finds it at every moment. */
  archive(job: StoredJob): void {
    const name = `${job.id}.${job.endedAtMs}.${job.detached ? 'detached' : 'foreground'}.jsonl`;
    const draft = join(this.path, 'ended', `${name}.${process.pid}.draft`);
    try {
      writeFileSync(draft, lineOf(job), { mode: ONLY_OWNER });
      renameSync(draft, join(this.path, 'ended', name));
    } catch (error) {
      rmSync(draft, { force: true });
      throw error;
    }
    rmSync(this.activePath(job.id), { force: true });
  }

  removeLogs(id: string): void {
    for (const kind of ['log', 'remarks'] as const) rmSync(this.logPath(id, kind), { force: true });
  }

  #names(part: string): string[] {
    try {
      return readdirSync(join(this.path, part));
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return [];
      throw jobsUnavailable(error);
    }
  }
}

/** The change that ends a job. A command in the foreground may hold a secret that its user never meant to store. */
export function ending(job: StoredJob, end: Pick<StoredJob, 'status' | 'outcome'>): Partial<StoredJob> {
  const forgotten = job.detached ? {} : { command: null, flags: null, folder: null };
  return { ...end, ...forgotten, state: 'ended', endedAtMs: Date.now() };
}
