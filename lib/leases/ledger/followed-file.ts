import { closeSync, fstatSync, readSync, type Stats } from 'node:fs';
import { messageOf } from '../../errors';
import type { Moment } from '../model/time';
import { type Locks, openToRead } from './files';
import { applyLine, applyRecord, noContents } from './format';
import { digestOf, type Extent, HEADER_BYTES, type Header, parseHeader } from './framing';

const LONGEST_LINE = 128 * 1024;
const LARGEST_FILE = 64 * 1024 ** 2;
/**
 * A read of a record fails only if its writer changes the header, or changes the record twice, while we are reading.
 */
const MOST_TRIES = 100;

const buffer = Buffer.allocUnsafe(LONGEST_LINE);

/**
 * Another process's file in the ledger. We keep it open, so that its entries still count if a clean-up job deletes it.
 */
export class FollowedFile {
  readonly contents = noContents();
  /** Set if the file is damaged, and says how. The entries that were read before the damage still count. */
  damage: string | undefined;
  stats!: Stats;
  /** When we last found the file locked, by `performance.now()`. */
  heldAt = -Infinity;
  readonly #fd: number;
  readonly #locks: Locks;
  /** The position up to which the file's lines have been read. */
  #offset = 0;
  /** The digest of the lease record that is now in `contents`. */
  #digest: string | undefined;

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

  /** Whether the file is locked, which means that its writer, or a process that inherited the lock, is still alive. */
  isHeld(): boolean {
    if (!this.stats.isFile()) return false;
    const isFree = this.#locks.tryLock(this.#fd, false);
    if (isFree) this.#locks.unlock(this.#fd);
    else this.heldAt = performance.now();
    return !isFree;
  }

  /** Whether the file was touched lately, going by either its modification time or the clock in its header. */
  wasTouchedWithin(ms: number, now: Moment): boolean {
    return Math.abs(now.wallMs - this.stats.mtimeMs) < ms || this.wasWrittenWithin(ms, now);
  }

  /**
   * Whether the header was written lately. Only the holder writes the header, whereas a keeper also touches the file.
   */
  wasWrittenWithin(ms: number, now: Moment): boolean {
    return Math.abs(now.clockMs - this.header().clockMs) < ms;
  }

  header(): Header {
    return parseHeader(this.stats.isFile() ? this.#read(0, HEADER_BYTES).toString('latin1') : '');
  }

  /** Brings `contents` up to date. */
  catchUp(): void {
    this.stats = fstatSync(this.#fd);
    if (this.stats.isFile() && !this.#readRecord()) this.#readLines();
  }

  close(): void {
    closeSync(this.#fd);
  }

  /** Reads a lease's current record. Returns false if the file has no record that we can read. */
  #readRecord(): boolean {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const { record } = this.header();
      if (!record) return false;
      if (record.digest === this.#digest) return true;
      const text = this.#wholeRecord(record);
      if (text === undefined) continue;
      try {
        applyRecord(this.contents, text);
      } catch {
        return false;
      }
      [this.#digest, this.#offset, this.damage] = [record.digest, 0, undefined];
      return true;
    }
    return false;
  }

  #wholeRecord({ at, bytes, digest }: Extent): string | undefined {
    if (!(at <= LARGEST_FILE && bytes <= LONGEST_LINE)) return undefined;
    const found = this.#read(at, bytes);
    return digestOf(found) === digest ? found.toString() : undefined;
  }

  /** Reads the complete lines that have been appended since the last call. */
  #readLines(): void {
    this.#digest = undefined;
    if (this.damage) return;
    try {
      while (this.#offset < this.stats.size) {
        if (this.#offset > LARGEST_FILE) throw new Error('it is too large');
        const found = this.#read(this.#offset, LONGEST_LINE);
        const end = found.lastIndexOf('\n');
        if (end < 0 && found.length === LONGEST_LINE) throw new Error('a line is too long');
        if (end < 0) return;
        for (const line of found.toString('utf8', 0, end).split('\n')) applyLine(this.contents, line);
        this.#offset += end + 1;
      }
    } catch (error) {
      // A failed system call does not mean that the file is damaged, and the next try may succeed.
      if ((error as NodeJS.ErrnoException).syscall) throw error;
      this.damage = error instanceof SyntaxError ? 'a line is not JSON' : messageOf(error);
    }
  }

  /** The result is a view of a shared buffer, so it is valid only until the next read of any file. */
  #read(position: number, bytes: number): Buffer {
    return buffer.subarray(0, readSync(this.#fd, buffer, 0, bytes, position));
  }
}
