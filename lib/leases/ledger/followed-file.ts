import { closeSync, fstatSync, readSync, type Stats } from 'node:fs';
import { messageOf } from '../../errors';
import type { Now } from '../model/time';
import { type Locks, openToRead } from './files';
import { applyLine, clockIn, header, noContents } from './format';

const LONGEST_LINE = 128 * 1024;
const LARGEST_FILE = 64 * 1024 ** 2;

const buffer = Buffer.allocUnsafe(LONGEST_LINE);

/** Someone else's file in the ledger. It is kept open, so it still counts if a cleaner deletes it. */
export class FollowedFile {
  readonly contents = noContents();
  /** Why reading stopped, if it did. What was read before that stands. */
  damage: string | undefined;
  stats!: Stats;
  /** When it was last found locked, by `performance.now()`. */
  heldAt = -Infinity;
  readonly #fd: number;
  readonly #locks: Locks;
  #offset = 0;

  constructor(path: string, locks: Locks) {
    this.#fd = openToRead(path);
    this.#locks = locks;
    try {
      this.catchUp();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** Asks the kernel whether its writer, or a job that inherited the lock, still lives. */
  isHeld(): boolean {
    if (!this.stats.isFile()) return false;
    const isFree = this.#locks.tryLock(this.#fd, false);
    if (isFree) this.#locks.unlock(this.#fd);
    else this.heldAt = performance.now();
    return !isFree;
  }

  /** Whether its writer has shown a sign of life lately, by either clock. */
  wasTouchedWithin(ms: number, now: Now): boolean {
    return Math.abs(now.wallMs - this.stats.mtimeMs) < ms || this.wasWrittenWithin(ms, now);
  }

  /** By the monotonic clock alone, which a keeper does not write. */
  wasWrittenWithin(ms: number, now: Now): boolean {
    if (!this.stats.isFile()) return false;
    const length = readSync(this.#fd, buffer, 0, header(0).length, 0);
    return Math.abs(now.clockMs - clockIn(buffer.toString('latin1', 0, length))) < ms;
  }

  /** Reads the whole lines that are new. */
  catchUp(): void {
    this.stats = fstatSync(this.#fd);
    if (this.damage || !this.stats.isFile()) return;
    try {
      while (this.#offset < this.stats.size) {
        if (this.#offset > LARGEST_FILE) throw new Error('it is too large');
        const length = readSync(this.#fd, buffer, 0, LONGEST_LINE, this.#offset);
        const end = buffer.subarray(0, length).lastIndexOf('\n');
        if (end < 0 && length === LONGEST_LINE) throw new Error('a line is too long');
        if (end < 0) return;
        for (const line of buffer.toString('utf8', 0, end).split('\n')) applyLine(this.contents, line);
        this.#offset += end + 1;
      }
    } catch (error) {
      // The system's error says nothing about the file, and the next try may succeed.
      if ((error as NodeJS.ErrnoException).syscall) throw error;
      this.damage = error instanceof SyntaxError ? 'a line is not JSON' : messageOf(error);
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
