import { readClock } from '../model/time';
import type { Folder } from './folder';
import { journalHeader } from './framing';
import { HeldFile } from './held-file';

/** A file is rewritten once the lines appended to it exceed twice its number of entries by this many. */
const SLACK_LINES = 50;

const asText = (line: object) => `${JSON.stringify(line)}\n`;

/**
 * A set of entries that is kept both in memory and in a locked file, to which each change is appended. The file exists
 * only while there are entries. Once most of its lines are outdated, a new file with the next serial number replaces
 * it: `<stem>.<serial>.<kind>`.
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

  /** Adds or replaces an entry. If this throws, the entry is still in memory, and `repair` will write it later. */
  put(key: string, entry: T): void {
    this.entries.set(key, entry);
    this.#append(this.#lineOf(entry));
  }

  /**
   * Removes an entry. If other entries remain, `line` is appended to tell other processes. Otherwise the file is
   * deleted.
   */
  delete(key: string, line: object): void {
    if (!this.entries.delete(key)) return;
    try {
      if (this.entries.size > 0) return void this.#append(line);
    } catch {
      // The removed entry must not stay in the file, so delete the whole file, which works even on a full disk.
    }
    this.#file?.remove();
    this.#file = undefined;
  }

  /** Rewrites the file if an earlier write failed, or a clean-up job has deleted it. */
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
    const file = this.#folder.recreatingIfDeleted(
      () => new HeldFile(this.#pathOf(this.#serial++), this.#folder.locks, text),
    );
    this.#file?.remove();
    this.#file = file;
    this.#size = Buffer.byteLength(text);
    this.#appended = 0;
    this.#isBehind = false;
  }
}
