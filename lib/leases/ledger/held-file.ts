import { closeSync, fstatSync, futimesSync, lstatSync, writeSync } from 'node:fs';
import { messageOf } from '../../errors';
import { newId } from '../model/id';
import { UnreliableLocks } from './failures';
import { createReadable, discard, type Locks, openToRead, renameWithRetries, tryRemove } from './files';

/** One of our own files in the ledger. It counts for as long as it is locked, and the kernel unlocks it when we die. */
export class HeldFile {
  /**
   * The lock lasts while any process has this descriptor open. It is read-only, so that a job can safely inherit it.
   */
  readonly lockFd: number;
  readonly #path: string;
  readonly #locks: Locks;
  readonly #writer: number;
  readonly #inode: number;

  /**
   * The file is written and locked under a temporary name first, because other processes delete a file that they find
   * unlocked.
   */
  constructor(path: string, locks: Locks, text: string) {
    this.#path = path;
    this.#locks = locks;
    const draft = `${path}.${newId()}.draft`;
    this.#writer = createReadable(draft);
    let lockFd: number | undefined;
    try {
      lockFd = openToRead(draft);
      if (!this.#lock(lockFd)) throw new Error(`someone else has locked ${draft}`);
      this.#inode = fstatSync(lockFd).ino;
      this.write(text, 0);
      renameWithRetries(draft, path);
    } catch (error) {
      if (lockFd !== undefined) closeSync(lockFd);
      closeSync(this.#writer);
      tryRemove(draft);
      throw error;
    }
    this.lockFd = lockFd;
  }

  /** Returns the position at which the text ends. */
  write(text: string, position: number): number {
    const bytes = Buffer.from(text);
    for (let done = 0; done < bytes.length; )
      done += writeSync(this.#writer, bytes, done, bytes.length - done, position + done);
    return position + bytes.length;
  }

  /**
   * Shows that we are not suspended, in two ways: by the monotonic clock in `header`, and by the file's modification
   * time.
   */
  touch(header: string): void {
    this.write(header, 0);
    // Windows updates the modification time only when the file is closed, so there we set it ourselves.
    if (process.platform === 'win32') futimesSync(this.#writer, new Date(), new Date());
  }

  /** The size of the file at our path. Undefined if a clean-up job has deleted or moved our file. */
  listedSize(): number | undefined {
    const named = lstatSync(this.#path, { throwIfNoEntry: false });
    return named?.ino === this.#inode ? named.size : undefined;
  }

  /**
   * Deletes the file before unlocking it. So a file that is unlocked and still present was not removed by its writer.
   */
  remove(): void {
    discard(this.#path);
    this.close();
  }

  close(): void {
    closeSync(this.#writer);
    // Unlock explicitly, because a child that inherited the descriptor would keep the file locked after we close it.
    this.#locks.unlock(this.lockFd);
    closeSync(this.lockFd);
  }

  #lock(fd: number): boolean {
    try {
      return this.#locks.tryLock(fd, true);
    } catch (cause) {
      // NFS fails with "Bad file descriptor", since it can lock only files that are open for writing.
      throw new UnreliableLocks(`its files cannot be locked (${messageOf(cause)})`);
    }
  }
}
