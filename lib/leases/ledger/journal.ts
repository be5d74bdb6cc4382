import { readClock } from '../model/time';
import type { Folder } from './folder';
import { journalHeader } from './framing';
import { HeldFile } from './held-file';

/** A file is replaced once it has had this many more lines appended than twice its entries. */
const SLACK_LINES = 50;

const asText = (line: object) => `${JSON.stringify(line)}\n`;

/**
 * Entries that come and go, in memory and in one locked file, to which each change is appended. The file exists only
 * while there are any. Once it is mostly history, a new one takes over, under the next name: `<stem>.<serial>.<kind>`.
 */
export class Journal<T> {
  readonly entries = new Map<string, T>();
  readonly #folder: Folder;
  readonly #pathOf: (serial: number) => string;
  readonly #lineOf: (entry: T) => object;
  #file: HeldFile | undefined;
  #serial = 0;
  #size = 0;
  #appended = 0;
  #isBehind = false;

  constructor(folder: Folder, stem: string, kind: string, lineOf: (entry: T) => object) {
    this.#folder = folder;
    this.#pathOf = (serial) => `${stem}.${serial}.${kind}`;
    this.#lineOf = lineOf;
  }

  /** If this throws, the entry is in memory all the same, and `repair` will write it. */
  put(key: string, entry: T): void {
    this.entries.set(key, entry);
    this.#append(this.#lineOf(entry));
  }

  /** `line` says so to readers, where other entries remain. */
  delete(key: string, line: object): void {
    if (!this.entries.delete(key)) return;
    try {
      if (this.entries.size > 0) return void this.#append(line);
    } catch {
      // What has gone must not stay on record, and removing the file needs no room.
    }
    this.#file?.remove();
    this.#file = undefined;
  }

  /** Writes what could not be written, or what a cleaner has deleted. */
  repair(): void {
    if (this.entries.size > 0 && (this.#isBehind || this.#file?.listedSize() !== this.#size)) this.#replace();
  }

  touch(): void {
    this.#file?.touch(journalHeader(readClock().clockMs));
  }

  #append(line: object): void {
    const file = this.#file;
    if (!file || this.#isBehind || this.#appended > 2 * this.entries.size + SLACK_LINES) return void this.#replace();
    this.#isBehind = true;
    this.#size = file.write(asText(line), this.#size);
    this.#appended++;
    this.#isBehind = false;
  }

  #replace(): void {
    const lines = [...this.entries.values()].map((entry) => asText(this.#lineOf(entry)));
    const text = journalHeader(readClock().clockMs) + lines.join('');
    this.#isBehind = true;
    const file = this.#folder.remaking(() => new HeldFile(this.#pathOf(this.#serial++), this.#folder.locks, text));
    this.#file?.remove();
    this.#file = file;
    this.#size = Buffer.byteLength(text);
    this.#appended = 0;
    this.#isBehind = false;
  }
}
