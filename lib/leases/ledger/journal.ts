import type { Folder } from './folder';
import { HeldFile } from './held-file';

/** Lines that no longer say anything are dropped once there are this many more of them than entries. */
const SLACK_LINES = 2000;

/** Some of our entries, in memory and in one locked file. The file exists only while there are any. */
export class Journal<T> {
  readonly entries = new Map<string, T>();
  readonly #folder: Folder;
  readonly #path: string;
  readonly #lineOf: (entry: T) => object;
  #file: HeldFile | undefined;
  #isBehind = false;

  constructor(folder: Folder, path: string, lineOf: (entry: T) => object) {
    this.#folder = folder;
    this.#path = path;
    this.#lineOf = lineOf;
  }

  get lockFd(): number | undefined {
    return this.#file?.lockFd;
  }

  /** If this throws, the entry is in memory all the same, and `repair` will write it. */
  put(key: string, entry: T): void {
    this.entries.set(key, entry);
    this.#append(this.#lineOf(entry));
  }

  /** `line` says so to readers, where other entries remain. */
  delete(key: string, line: object = {}): void {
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
    if (this.entries.size > 0 && (this.#isBehind || !this.#file?.isIntact())) this.#rewrite();
  }

  touch(): void {
    this.#file?.touch();
  }

  #append(line: object): void {
    const file = this.#file;
    if (!file || this.#isBehind || file.appended > 2 * this.entries.size + SLACK_LINES) return void this.#rewrite();
    this.#isBehind = true;
    file.append(line);
    this.#isBehind = false;
  }

  #rewrite(): void {
    const lines = [...this.entries.values()].map(this.#lineOf);
    this.#isBehind = true;
    this.#folder.remaking(() => {
      if (this.#file) this.#file.rewrite(lines);
      else this.#file = new HeldFile(this.#path, this.#folder.locks, lines);
    });
    this.#isBehind = false;
  }
}
