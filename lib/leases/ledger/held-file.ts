import { closeSync, fstatSync, futimesSync, lstatSync, renameSync, writeSync } from 'node:fs';
import { readClock } from '../model/time';
import { createReadable, type Locks, openToRead, tryRemove } from './files';
import { header } from './format';

/** A file of ours in the ledger. It counts for as long as it is locked, and the kernel unlocks it when we die. */
export class HeldFile {
  readonly #path: string;
  readonly #locks: Locks;
  #writer = -1;
  #size = 0;
  /** How many lines have been appended since it was written whole. */
  appended = 0;
  /** Read-only, so that a job can inherit one and do no harm. More than one only after `rewrite`. */
  readonly #lockFds: number[] = [];

  constructor(path: string, locks: Locks, lines: object[]) {
    this.#path = path;
    this.#locks = locks;
    this.rewrite(lines);
  }

  /** Whoever has this descriptor open keeps the file alive. */
  get lockFd(): number | undefined {
    return this.#lockFds.at(-1);
  }

  /** Puts a new file under the name. It is locked and whole before it gets there. */
  rewrite(lines: object[]): void {
    const draft = `${this.#path}.draft`;
    const writer = createReadable(draft);
    let lockFd: number | undefined;
    try {
      lockFd = openToRead(draft);
      if (!this.#locks.tryLock(lockFd, true)) throw new Error(`someone else has locked ${draft}`);
      const size = writeAt(writer, header(readClock().clockMs) + asText(lines), 0);
      renameSync(draft, this.#path);
      this.#size = size;
      this.appended = 0;
    } catch (error) {
      if (lockFd !== undefined) closeSync(lockFd);
      closeSync(writer);
      tryRemove(draft);
      throw error;
    }
    if (this.#writer >= 0) closeSync(this.#writer);
    this.#writer = writer;
    // The first stays, since a job may have inherited it and readers may still be watching it.
    for (const fd of this.#lockFds.splice(1)) closeSync(fd);
    this.#lockFds.push(lockFd);
  }

  append(line: object): void {
    this.#size += writeAt(this.#writer, asText([line]), this.#size);
    this.appended++;
  }

  /** Shows that we are not suspended: by the monotonic clock in the header, and by the wall clock in the file's time. */
  touch(): void {
    const { clockMs, wallMs } = readClock();
    writeAt(this.#writer, header(clockMs), 0);
    // Windows moves the time only when the file is closed.
    if (process.platform === 'win32') futimesSync(this.#writer, wallMs / 1000, wallMs / 1000);
  }

  /** False once a cleaner has deleted, moved or cut it. */
  isIntact(): boolean {
    const named = lstatSync(this.#path, { throwIfNoEntry: false });
    return named?.size === this.#size && named.ino === fstatSync(this.#writer).ino;
  }

  remove(): void {
    tryRemove(this.#path);
    closeSync(this.#writer);
    for (const fd of this.#lockFds.splice(0)) {
      // Closing alone would leave it locked by any child that inherited the descriptor.
      this.#locks.unlock(fd);
      closeSync(fd);
    }
  }
}

const asText = (lines: object[]) => lines.map((line) => `${JSON.stringify(line)}\n`).join('');

// By position, so that a line which a full disk cut short is overwritten by the next.
function writeAt(fd: number, text: string, position: number): number {
  const bytes = Buffer.from(text);
  for (let done = 0; done < bytes.length; ) done += writeSync(fd, bytes, done, bytes.length - done, position + done);
  return bytes.length;
}
