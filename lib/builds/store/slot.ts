import { existsSync, statSync } from 'node:fs';
import { readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../errors';
import * as check from '../../options/check';
import { decodeText } from '../../text/decode';
import type { Build } from '../pins';

export interface BuildRecord {
  version: 1;
  tag: string | null;
  /** The digests of the pin that this record is about. */
  sha256: string[];
  /** The files were found in place, not downloaded: the pin is the one in force at that time. */
  adopted?: boolean | null;
  failure?: { driver: string; reason: string } | null;
}

const checkRecord: check.Check<BuildRecord> = check.stored({
  version: check.satisfying<1>('1', (value) => value === 1),
  tag: check.orNull(check.text),
  sha256: check.arrayOf(check.text),
  adopted: check.orNull(check.boolean),
  failure: check.orNull(check.stored({ driver: check.text, reason: check.text })),
});

export function recordOf({ tag, archives }: Build): BuildRecord {
  return { version: 1, tag, sha256: archives.map(({ sha256 }) => sha256).sort() };
}

/** The program in a folder, under its plain name or with `.exe`. */
export function executableIn(folder: string, name = 'llama-server'): string | undefined {
  const names = process.platform === 'win32' ? [`${name}.exe`, name] : [name, `${name}.exe`];
  return names.map((file) => join(folder, file)).find((path) => existsSync(path) && statSync(path).isFile());
}

/** On Windows a virus scanner holds new files open for a moment, and their folder cannot be renamed meanwhile. */
async function move(from: string, to: string, triesLeft = process.platform === 'win32' ? 20 : 0): Promise<void> {
  try {
    await rename(from, to);
  } catch (error) {
    if (triesLeft === 0 || !['EPERM', 'EBUSY', 'EACCES'].includes(codeOf(error) ?? '')) throw error;
    await sleep(250);
    await move(from, to, triesLeft - 1);
  }
}

/** The place of one build under a root. */
export class Slot {
  readonly key: string;
  readonly runtime: string;
  readonly folder: string;
  readonly recordFile: string;
  /** Outlives an installer, so that the next can resume. */
  readonly downloads: string;

  constructor(root: string, key: string) {
    this.key = key;
    this.runtime = join(root, 'runtime');
    this.folder = join(this.runtime, key);
    this.recordFile = `${this.folder}.json`;
    this.downloads = join(root, `download-${key}`);
  }

  /** The record, if it is about this pin. One that is damaged, or of another version, is about none. */
  async recordFor(build: Build): Promise<BuildRecord | undefined> {
    try {
      const record = checkRecord(JSON.parse(decodeText(await readFile(this.recordFile))), '');
      return record.sha256.join() === recordOf(build).sha256.join() ? record : undefined;
    } catch {
      return undefined;
    }
  }

  /**
   * Puts a record and a staged folder (or none) in the place of what is there, which ends up in `work`. The folder
   * leaves first and comes last, so at no instant does it stand beside another's record. A failure undoes the moves.
   */
  async replace(work: string, record: BuildRecord, staged?: string): Promise<void> {
    const aside = join(work, `old-${staged ? 'build' : 'failure'}`);
    const moves: [string, string][] = [];
    if (existsSync(this.folder)) moves.push([this.folder, aside]);
    if (existsSync(this.recordFile)) moves.push([this.recordFile, `${aside}.json`]);
    moves.push([await this.#draft(work, record), this.recordFile]);
    if (staged) moves.push([staged, this.folder]);
    const done: typeof moves = [];
    try {
      for (const [from, to] of moves) {
        await move(from, to);
        done.unshift([from, to]);
      }
    } catch (error) {
      for (const [from, to] of done) await move(to, from);
      throw error;
    }
  }

  /** Gives a record to a folder that has none. */
  async adopt(work: string, build: Build): Promise<void> {
    await move(await this.#draft(work, { ...recordOf(build), adopted: true }), this.recordFile);
  }

  async #draft(work: string, record: BuildRecord): Promise<string> {
    const draft = join(work, 'record.json');
    await writeFile(draft, `${JSON.stringify(record, null, 2)}\n`);
    return draft;
  }
}
