// The files in events/ that outlive their writers, and are never locked or changed. A leftover is memory that an ended
// lease may still occupy. A floor is a card's memory that belongs to no lease and no listed process.
import { closeSync, fstatSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf } from '../../errors';
import type { Entries, Floor, Leftover } from '../model/entries';
import { newId } from '../model/id';
import { isExpired } from '../model/leftovers';
import { readClock } from '../model/time';
import { createReadable, discard, openToRead, renameWithRetries, tryRemove } from './files';
import { floorRecord, readFloor } from './format';

const LEFTOVER = /^(returning|kept)_(\d+)_(\d+(?:\.\d+)?)_(\d+(?:\.\d+)?)_([^_]+)_(.+)\.leftover$/;
const FLOOR = /^(\d+(?:\.\d+)?)_[^_]+_(.+)\.floor$/;
const LARGEST_FLOOR = 4 * 1024 ** 2;
/** A floor whose time is further in the future than this was written before the host restarted. */
const MOST_AHEAD_MS = 1000;

const encoded = (text: string) => Buffer.from(text).toString('base64url');
const decoded = (text: string) => Buffer.from(text, 'base64url').toString();

/**
 * Writes a leftover, ignoring a failure, and returns its path. All the data is in the name, so this works on a full
 * disk.
 */
export function writeLeftover(folder: string, leftover: Leftover): string {
  const { state, bytes, grantedAtMs, endedAtMs, leaseId, memoryId } = leftover;
  const name = [state, Math.ceil(bytes), grantedAtMs, endedAtMs, leaseId.replace(/[^a-z\d]/gi, ''), encoded(memoryId)];
  const path = join(folder, `${name.join('_')}.leftover`);
  try {
    closeSync(createReadable(path));
  } catch {}
  return path;
}

/** Writes a floor. Returns false if that failed. */
export function writeFloor(folder: string, floor: Floor): boolean {
  const path = join(folder, `${floor.atMs}_${newId()}_${encoded(floor.memoryId)}.floor`);
  const draft = `${path}.draft`;
  try {
    const fd = createReadable(draft);
    try {
      writeFileSync(fd, JSON.stringify(floorRecord(floor)));
    } finally {
      closeSync(fd);
    }
    renameWithRetries(draft, path);
    return true;
  } catch {
    tryRemove(draft);
    return false;
  }
}

function leftoverNamed(name: string): Leftover | undefined {
  const [, state, bytes, grantedAtMs, endedAtMs, leaseId = '', memoryId] = LEFTOVER.exec(name) ?? [];
  if (memoryId === undefined) return undefined;
  return {
    state: state as Leftover['state'],
    leaseId,
    memoryId: decoded(memoryId),
    bytes: Math.min(Number(bytes), Number.MAX_SAFE_INTEGER),
    grantedAtMs: Number(grantedAtMs),
    endedAtMs: Number(endedAtMs),
  };
}

/** Reads a floor's file. Returns null if the file is damaged, and undefined if it no longer exists. */
function floorIn(path: string, memoryId: string, atMs: number): Floor | null | undefined {
  let fd: number | undefined;
  try {
    fd = openToRead(path);
    const stats = fstatSync(fd);
    if (!stats.isFile() || stats.size > LARGEST_FLOOR) return null;
    return readFloor(JSON.parse(readFileSync(fd, 'utf8')), memoryId, atMs);
  } catch (error) {
    if (codeOf(error) === 'EMFILE' || codeOf(error) === 'ENFILE') throw error;
    return codeOf(error) === 'ENOENT' ? undefined : null;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export class FloorAndLeftoverReader {
  readonly #folder: string;
  /** The newest floor that we have seen for each `memoryId`. We never go back to an older floor. */
  readonly #newest = new Map<string, { name: string; atMs: number; floor: Floor | null }>();

  constructor(folder: string) {
    this.#folder = folder;
  }

  /**
   * Reads the floors and leftovers among `names`, and deletes those that are outdated. `isWhole` is false if a floor
   * vanished before we could read it, in which case the caller should list the folder again.
   */
  read(names: string[]): Pick<Entries, 'leftovers' | 'floors'> & { isWhole: boolean } {
    const { clockMs } = readClock();
    const floors = new Map<string, Floor>();
    let isWhole = true;
    for (const [memoryId, { name, atMs }] of this.#newestNames(names, clockMs)) {
      const known = this.#newest.get(memoryId);
      if (known && known.atMs > atMs && known.atMs <= clockMs + MOST_AHEAD_MS) continue;
      const floor = known?.name === name ? known.floor : floorIn(join(this.#folder, name), memoryId, atMs);
      if (floor === undefined) isWhole = false;
      else this.#newest.set(memoryId, { name, atMs, floor });
      if (floor) floors.set(memoryId, floor);
    }

    const leftovers = names.flatMap((name) => {
      const leftover = leftoverNamed(name);
      if (!leftover || !isExpired(leftover, floors.get(leftover.memoryId), clockMs)) return leftover ?? [];
      // We cannot delete another user's file. Keep returning such a leftover, so that later floors remember that they
      // include it and do not add its memory again.
      return tryRemove(join(this.#folder, name)) || leftover.state === 'returning' ? [] : leftover;
    });
    return { leftovers, floors: [...floors.values()], isWhole };
  }

  #newestNames(names: string[], clockMs: number): Map<string, { name: string; atMs: number }> {
    const files = names.flatMap((name) => {
      const [, atMs, memoryId] = FLOOR.exec(name) ?? [];
      return memoryId === undefined ? [] : { name, atMs: Number(atMs), memoryId: decoded(memoryId) };
    });
    const newest = new Map<string, { name: string; atMs: number }>();
    for (const file of files.sort((a, b) => b.atMs - a.atMs || (a.name < b.name ? -1 : 1))) {
      if (newest.has(file.memoryId) || file.atMs > clockMs + MOST_AHEAD_MS) discard(join(this.#folder, file.name));
      else newest.set(file.memoryId, file);
    }
    return newest;
  }
}
