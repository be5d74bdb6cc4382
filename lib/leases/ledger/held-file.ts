import { closeSync, fstatSync, futimesSync, lstatSync, writeSync } from 'node:fs';
import { messageOf } from '../../errors';
import { newId } from '../model/id';
import { UnsoundLocks } from './failures';
import { createReadable, discard, type Locks, openToRead, renamePatiently, tryRemove } from './files';

/** A file of ours in the ledger. It counts for as long as it is locked, and the kernel unlocks it when we die. */
export class HeldFile {
  /** Whoever has this descriptor open keeps the file alive. It is read-only, so that a job can inherit it harmlessly. */
  readonly lockFd: number;
  readonly #path: string;
  readonly #locks: Locks;
  readonly #writer: number;
  readonly #inode: number;

  /** The file is locked and whole before it gets its name, since readers remove a file that they find unlocked. */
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
      renamePatiently(draft, path);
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

  /** Shows that we are not suspended: by the monotonic clock in `header`, and by the wall clock in the file's time. */
  touch(header: string): void {
    this.write(header, 0);
    // Windows moves the time only when the file is closed.
    if (process.platform === 'win32') futimesSync(this.#writer, new Date(), new Date());
  }

  /** Its size as readers find it. Undefined once a cleaner has deleted or moved it. */
  listedSize(): number | undefined {
    const named = lstatSync(this.#path, { throwIfNoEntry: false });
    return named?.ino === this.#inode ? named.size : undefined;
  }

  /** The name goes before the lock, so a file that is unlocked and still has its name was not removed by its writer. */
  remove(): void {
    discard(this.#path);
    this.close();
  }

  close(): void {
    closeSync(this.#writer);
    // Closing alone would leave it locked by any child that inherited the descriptor.
    this.#locks.unlock(this.lockFd);
    closeSync(this.lockFd);
  }

  #lock(fd: number): boolean {
    try {
      return this.#locks.tryLock(fd, true);
    } catch (cause) {
      // NFS answers "Bad file descriptor", since it locks only files that are open for writing.
      throw new UnsoundLocks(`its files cannot be locked (${messageOf(cause)})`);
    }
  }
}
