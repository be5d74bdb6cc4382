import { closeSync, fstatSync, readSync, type Stats } from 'node:fs';
import { messageOf } from '../../errors';
import type { Moment } from '../model/time';
import { type Locks, openToRead } from './files';
import { applyLine, applyRecord, noContents } from './format';
import { digestOf, type Extent, HEADER_BYTES, type Header, parseHeader } from './framing';

const LONGEST_LINE = 128 * 1024;
const LARGEST_FILE = 64 * 1024 ** 2;
/** A record is torn only if its writer changes it twice, or changes the header, while we read. */
const MOST_TRIES = 100;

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
  /** How far its lines have been read. */
  #offset = 0;
  /** The digest of the record that `contents` has. */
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

  /** Asks the kernel whether its writer, or a job that inherited the lock, still lives. */
  isHeld(): boolean {
    if (!this.stats.isFile()) return false;
    const isFree = this.#locks.tryLock(this.#fd, false);
    if (isFree) this.#locks.unlock(this.#fd);
    else this.heldAt = performance.now();
    return !isFree;
  }

  /** Whether its writer has shown a sign of life lately, by either clock. */
  wasTouchedWithin(ms: number, now: Moment): boolean {
    return Math.abs(now.wallMs - this.stats.mtimeMs) < ms || this.wasWrittenWithin(ms, now);
  }

  /** By the monotonic clock alone, which a keeper does not write. */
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

  /** Reads a lease's current record. False if the file has none that we can read. */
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

  /** Reads the whole lines that are new. */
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
      // The system's error says nothing about the file, and the next try may succeed.
      if ((error as NodeJS.ErrnoException).syscall) throw error;
      this.damage = error instanceof SyntaxError ? 'a line is not JSON' : messageOf(error);
    }
  }

  /** The result is valid until the next read of any file. */
  #read(position: number, bytes: number): Buffer {
    return buffer.subarray(0, readSync(this.#fd, buffer, 0, bytes, position));
  }
}
