// One lease's file: a header, a summary for other versions, and the lease's current record.
//
// The file is changed in place, so it does not grow with age, and one lock lasts for the lease's whole life. A new
// record is written beside the current record, and then the header is pointed at it. So whenever someone reads the
// file, even after a kill or on a full disk, it holds either the old record or the new record.
import { join } from 'node:path';
import { hasCardToItself, type LeaseEntry, reservedSize } from '../model/entries';
import { readClock } from '../model/time';
import type { Folder } from './folder';
import { leaseRecord } from './format';
import { digestOf, type Extent, leaseHeader, summaryLine } from './framing';
import { HeldFile } from './held-file';
import { thisSystem } from './liveness';

export class LeaseFile {
  /** The current lease. The file has the same, except after `putLater`. */
  entry: LeaseEntry;
  readonly #folder: Folder;
  /** The lease as it was granted. The summary is always made from this, so that its length never changes. */
  readonly #granted: LeaseEntry;
  /** The position at which the summary ends, and records can begin. */
  readonly #start: number;
  #file: HeldFile | undefined;
  /**
   * The original file, if a clean-up job has deleted it. We keep it open, since a job or a reader may rely on its lock.
   */
  #deleted: HeldFile | undefined;
  #record: Extent = { at: 0, bytes: 0, digest: digestOf('') };
  #isBehind = false;

  constructor(folder: Folder, entry: LeaseEntry) {
    this.#folder = folder;
    this.#granted = entry;
    this.#start = Buffer.byteLength(this.#front(entry, this.#record));
    this.entry = entry;
    this.put(entry);
  }

  get lockFd(): number | undefined {
    return this.#file?.lockFd;
  }

  /** Writes a new record. If this throws, the lease is unchanged. */
  put(entry: LeaseEntry): void {
    // The record has no line break after it, so older versions take it for an unfinished line and ignore it.
    const text = JSON.stringify(leaseRecord(entry));
    const record = { at: this.#start, bytes: Buffer.byteLength(text), digest: digestOf(text) };
    if (this.#file?.listedSize() === undefined) this.#create(this.#front(entry, record) + text);
    else {
      const current = this.#record;
      if (record.at + record.bytes > current.at) record.at = current.at + current.bytes;
      this.#file.write(text, record.at);
      this.#file.write(this.#front(entry, record), 0);
    }
    this.entry = entry;
    this.#record = record;
    this.#isBehind = false;
  }

  /** Accepts a change that could not be written. `repair` will write it later. */
  putLater(entry: LeaseEntry): void {
    this.entry = entry;
    this.#isBehind = true;
  }

  /** Writes the record again if an earlier write failed, or a clean-up job has deleted or truncated the file. */
  repair(): void {
    if (this.#isBehind || (this.#file?.listedSize() ?? 0) < this.#record.at + this.#record.bytes) this.put(this.entry);
  }

  touch(): void {
    this.#file?.touch(header(this.#record));
  }

  remove(): void {
    this.#file?.remove();
    this.#deleted?.close();
  }

  #front(entry: LeaseEntry, record: Extent): string {
    // Older versions take a size of 0 to mean a whole card, and would give all of it to nested requests, so write at
    // least 1.
    const bytes = hasCardToItself(entry) ? 0 : Math.max(1, reservedSize(entry));
    return header(record) + summaryLine(this.#granted, bytes);
  }

  #create(text: string): void {
    const { path, locks } = this.#folder;
    const file = this.#folder.recreatingIfDeleted(
      () => new HeldFile(join(path, `${this.#granted.id}.lease`), locks, text),
    );
    if (this.#deleted) this.#file?.close();
    else this.#deleted = this.#file;
    this.#file = file;
  }
}

const header = (record: Extent) => leaseHeader(readClock().clockMs, thisSystem(), record);
