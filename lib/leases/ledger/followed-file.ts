import { closeSync, fstatSync, readSync, type Stats } from 'node:fs';
import { messageOf } from '../../errors';
import { type Locks, openToRead } from './files';
import { applyLine, type Contents } from './format';

const LONGEST_LINE = 128 * 1024;
const LARGEST_FILE = 64 * 1024 ** 2;

const buffer = Buffer.allocUnsafe(LONGEST_LINE);

/** Someone else's file in the ledger. It is kept open, so it still counts if a cleaner deletes it. */
export class FollowedFile {
  readonly contents: Contents = { waiters: new Map() };
  /** Why reading stopped, if it did. What was read before that stands. */
  damage: string | undefined;
  stats!: Stats;
  readonly #fd: number;
  readonly #locks: Locks;
  #offset = 0;

  constructor(path: string, locks: Locks) {
    this.#fd = openToRead(path);
    this.#locks = locks;
    this.catchUp();
  }

  /** Asks the kernel whether its writer, or a job that inherited the lock, still lives. */
  isHeld(): boolean {
    if (!this.stats.isFile()) return false;
    if (!this.#locks.tryLock(this.#fd, false)) return true;
    this.#locks.unlock(this.#fd);
    return false;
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
      this.damage = error instanceof SyntaxError ? 'a line is not JSON' : messageOf(error);
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
