import { existsSync } from 'node:fs';
import { type FileHandle, link, open, rm, symlink } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { formatBytes } from '../../text/quantities';
import { digestOf } from '../store/digest';
import type { Entry, Pieces } from './entry';

const MOST_ENTRIES = 10_000;
/** Two archives of a build may each bring their own. */
const NOTICE = /^(licen[cs]e|notice|readme|copying)/i;

const slashed = (path: string) => path.replaceAll('\\', '/');

/** The last name of `path`, which is read from the folder `from` of the archive; null if it leaves the archive. */
function flatName(path: string, from = '.'): string | null {
  const whole = posix.join(from, slashed(path));
  return /^([/\\]|[a-z]:)/i.test(path) || whole.split('/')[0] === '..' ? null : posix.basename(whole);
}

/** Writes the entries of archives side by side into one folder. Links are made last, so nothing is written through one. */
export class FlatFolder {
  readonly #folder: string;
  readonly #maxBytes: number;
  readonly #files = new Set<string>();
  readonly #links = new Map<string, string>();
  #entries = 0;
  #bytes = 0;

  constructor(folder: string, maxBytes: number) {
    this.#folder = folder;
    this.#maxBytes = maxBytes;
  }

  async add(pieces: Pieces, signal?: AbortSignal): Promise<void> {
    const repeats: { name: string; copy: string }[] = [];
    let output: FileHandle | undefined;
    try {
      for await (const piece of pieces) {
        signal?.throwIfAborted();
        if (Buffer.isBuffer(piece)) {
          await output?.appendFile(piece);
          continue;
        }
        await output?.close();
        const name = this.#admit(piece);
        if (piece.type === 'symlink' || piece.type === 'hardlink') this.#noteLink(name, piece);
        if (piece.type !== 'file') continue;
        // The disk is asked, as only it knows whether letter case tells names apart.
        const copy = existsSync(this.#path(name)) ? `${name}~${this.#entries}` : name;
        if (copy !== name) repeats.push({ name, copy });
        output = await open(this.#path(copy), 'wx', piece.runnable ? 0o755 : 0o644);
        this.#files.add(name);
      }
    } finally {
      await output?.close();
    }
    for (const { name, copy } of repeats) {
      if ((await digestOf(this.#path(name))) === (await digestOf(this.#path(copy)))) await rm(this.#path(copy));
      else if (!NOTICE.test(name)) throw new Error(`two different entries have the name ${name}`);
    }
  }

  /** Makes the links that end at a file. One to a folder has no meaning once all is flat. */
  async finish(): Promise<void> {
    for (const [name, target] of this.#links) {
      let file: string | undefined = target;
      for (let hops = 0; file !== undefined && !this.#files.has(file); hops++) {
        file = hops < 40 ? this.#links.get(file) : undefined;
      }
      if (file === undefined) continue;
      // Windows keeps symbolic links for administrators.
      if (process.platform === 'win32') await link(this.#path(file), this.#path(name));
      else await symlink(target, this.#path(name));
    }
  }

  #path(name: string): string {
    return join(this.#folder, name);
  }

  /** Counts an entry against the limits before any of it is written, and returns its name in the folder. */
  #admit({ type, path, bytes }: Entry): string {
    this.#bytes += bytes;
    if (!(bytes >= 0 && this.#bytes <= this.#maxBytes)) {
      throw new Error(`it unpacks to more than the cap of ${formatBytes(this.#maxBytes)} (maxUnpackedBytes)`);
    }
    if (++this.#entries > MOST_ENTRIES) throw new Error(`it has more than ${MOST_ENTRIES} entries`);
    if (type === 'other') throw new Error(`the entry ${path} is not a plain file, a folder or a link`);
    const name = flatName(path);
    if (name === null) throw new Error(`the entry ${path} points outside the folder`);
    if (type === 'folder') return name;
    if (/^\.$|[:\p{Cc}]/u.test(name)) throw new Error(`the entry ${path} has a name that no file may have`);
    if (type === 'file' && this.#links.has(name)) throw new Error(`two different entries have the name ${name}`);
    return name;
  }

  #noteLink(name: string, { type, path, target }: Entry & { target: string }): void {
    const flat = flatName(target, type === 'symlink' ? posix.dirname(slashed(path)) : '.');
    if (flat === null) throw new Error(`the link ${path} points outside the folder, to ${target}`);
    // bin/libx.so -> ../lib/libx.so: the file itself takes that place.
    if (flat === name) return;
    if (this.#files.has(name) || (this.#links.get(name) ?? flat) !== flat) {
      throw new Error(`two different entries have the name ${name}`);
    }
    this.#links.set(name, flat);
  }
}
