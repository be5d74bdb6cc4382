// One lease's file: a header, a summary for other versions, and the lease's current record.
//
// The file is changed in place, so its size does not depend on its age and its lock lasts for the lease's whole life.
// A new record is written beside the current one, and then the header is pointed at it. A reader, a kill or a full disk
// therefore finds either the old record or the new one.
import { join } from 'node:path';
import { hasCardToItself, type LeaseEntry, reservedSize } from '../model/entries';
import { readClock } from '../model/time';
import type { Folder } from './folder';
import { leaseRecord } from './format';
import { digestOf, type Extent, leaseHeader, summaryLine } from './framing';
import { HeldFile } from './held-file';
import { thisSystem } from './liveness';

export class LeaseFile {
  /** The lease as its holder has it. The file lags behind only after `putLater`. */
  entry: LeaseEntry;
  readonly #folder: Folder;
  /** The summary is always made from the lease as it was granted, which keeps its length the same. */
  readonly #granted: LeaseEntry;
  /** Where the summary ends. */
  readonly #start: number;
  #file: HeldFile | undefined;
  /** The first file, if a cleaner has deleted it. A job may have inherited its lock, and readers may have it open. */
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

  /** If this throws, nothing has changed. */
  put(entry: LeaseEntry): void {
    // With no line break after it, other versions take the record for a line that is still being written.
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

  /** Takes a change that could not be written, and leaves it to `repair`. */
  putLater(entry: LeaseEntry): void {
    this.entry = entry;
    this.#isBehind = true;
  }

  /** Writes what could not be written, or what a cleaner has deleted or cut off. */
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
    // Other versions take a size of 0 for a lease that has its cards to itself, and would lend all of them under it.
    const bytes = hasCardToItself(entry) ? 0 : Math.max(1, reservedSize(entry));
    return header(record) + summaryLine(this.#granted, bytes);
  }

  #create(text: string): void {
    const { path, locks } = this.#folder;
    const file = this.#folder.remaking(() => new HeldFile(join(path, `${this.#granted.id}.lease`), locks, text));
    if (this.#deleted) this.#file?.close();
    else this.#deleted = this.#file;
    this.#file = file;
  }
}

const header = (record: Extent) => leaseHeader(readClock().clockMs, thisSystem(), record);
