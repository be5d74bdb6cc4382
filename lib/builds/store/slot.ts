import { existsSync, statSync } from 'node:fs';
import { rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf } from '../../errors';
import { nextOldFolder } from './old-folders';
import { type BuildRecord, readRecord } from './record';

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

async function draft(work: string, record: BuildRecord | undefined): Promise<string> {
  const file = join(work, 'record.json');
  await writeFile(file, `${JSON.stringify(record ?? {}, null, 2)}\n`, { flush: true });
  return file;
}

/** A build's folder under a root, and the record beside it. The `work` of each method is the folder of a claim. */
export class Slot {
  readonly runtime: string;
  readonly folder: string;
  readonly recordFile: string;

  constructor(root: string, name: string) {
    this.runtime = join(root, 'runtime');
    this.folder = join(this.runtime, name);
    this.recordFile = `${this.folder}.json`;
  }

  record(): Promise<BuildRecord | undefined> {
    return readRecord(this.recordFile);
  }

  async writeRecord(work: string, record: BuildRecord): Promise<void> {
    await move(await draft(work, record), this.recordFile);
  }

  /**
   * Puts a folder and its record (or nothing) in the place of what is there, which becomes an old folder. The folder
   * leaves first and comes last, so at no instant does it stand beside another's record. A failure undoes the moves.
   */
  async replace(work: string, incoming?: { folder: string; record: BuildRecord | undefined }): Promise<void> {
    const moves: [string, string][] = [];
    if (existsSync(this.folder)) {
      const old = nextOldFolder(this.folder);
      await move(await draft(work, await this.record()), `${old}.json`);
      moves.push([this.folder, old]);
    }
    if (existsSync(this.recordFile)) moves.push([this.recordFile, join(work, 'old-record.json')]);
    if (incoming) moves.push([await draft(work, incoming.record), this.recordFile], [incoming.folder, this.folder]);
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

  /** Moves the build of another slot here. */
  async takeFrom(work: string, other: Slot): Promise<void> {
    await this.replace(work, { folder: other.folder, record: await other.record() });
    await rm(other.recordFile, { force: true });
  }
}
