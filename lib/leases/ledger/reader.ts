// Reads other processes' entries in the ledger's folder, and deletes the entries of processes that have died.
import { lstatSync, readdirSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { codeOf, type Warning } from '../../errors';
import { printable } from '../../text/printable';
import { type Entries, type LeaseEntry, type Leftover, RETURN_MS, type Waiter } from '../model/entries';
import { isExpired, leftoversOf } from '../model/leftovers';
import { type Moment, readClock } from '../model/time';
import { isExpiredEvent } from './events';
import { discard, type Locks, tryRemove } from './files';
import { FloorAndLeftoverReader, writeLeftover } from './floors-and-leftovers';
import { FollowedFile } from './followed-file';
import { UnlockedLeases } from './liveness';

/** A process that has not touched its file for this long counts as suspended, and others may pass its waiters. */
const SUSPENDED_AFTER_MS = 4000;
const DRAFT_LIFE_MS = 60_000;
const MOST_LISTINGS = 10;

/** A file's name begins with the id of its lease or pool. In a queue's name, a serial number follows. */
const idOf = (path: string) => basename(path).split('.')[0] as string;
const serialOf = (path: string) => Number(basename(path).split('.')[1]);

/** Marks a lease whose holder has stopped writing to its file: the holder is gone if a keeper still touches the file. */
const withAbsentHolder = (lease: LeaseEntry, isKept: boolean): LeaseEntry => ({
  ...lease,
  holder: isKept ? 'gone' : 'suspended',
});

/** The caller's own entries. They are taken from memory, because its files may lag behind. */
interface OwnEntries {
  leases: LeaseEntry[];
  waiters: Iterable<Waiter>;
  /** Whether the lease or pool with this id is the caller's. */
  has(id: string): boolean;
}

/** Deletes a temporary file that was left by a process that was killed while it created or removed a file. */
function removeStaleTemporaryFile(path: string, { wallMs }: Moment): void {
  try {
    if (path.endsWith('.gone') || wallMs - lstatSync(path).mtimeMs > DRAFT_LIFE_MS) tryRemove(path);
  } catch {} // Its writer has renamed or deleted it in the meantime.
}

function listing(folder: string, now: Moment): string[] {
  const names = readdirSync(folder);
  for (const name of names) if (/\.(draft|gone)$/.test(name)) removeStaleTemporaryFile(join(folder, name), now);
  return names;
}

export class Reader {
  readonly #folder: string;
  readonly #events: string;
  readonly #locks: Locks;
  readonly #warn: (warning: Warning) => void;
  /** The other processes' files that we have open, by path. */
  readonly #followed = new Map<string, FollowedFile>();
  readonly #unlocked = new UnlockedLeases();
  readonly #floorsAndLeftovers: FloorAndLeftoverReader;
  /**
   * By path: files of dead processes that only their own user can delete, with the leftovers that we worked out for
   * them.
   */
  readonly #unremovable = new Map<string, Leftover[]>();

  constructor(folder: string, locks: Locks, warn: (warning: Warning) => void) {
    this.#folder = folder;
    this.#events = join(folder, 'events');
    this.#floorsAndLeftovers = new FloorAndLeftoverReader(this.#events);
    this.#locks = locks;
    this.#warn = warn;
  }

  read(own: OwnEntries, withWaiters: boolean): Entries {
    const now = readClock();
    const entries = { leases: [...own.leases], waiters: [...own.waiters] };
    const wanted = withWaiters ? /\.(lease|queue)$/ : /\.lease$/;
    for (const file of this.#liveFiles(wanted, own, now)) {
      const { lease, waiters } = file.contents;
      // A keeper updates the file's time but not its header, which tells a dead holder from a suspended holder.
      if (lease)
        entries.leases.push(
          lease.isOtherVersion || file.wasWrittenWithin(SUSPENDED_AFTER_MS, now)
            ? lease
            : withAbsentHolder(lease, file.wasTouchedWithin(SUSPENDED_AFTER_MS, now)),
        );
      if (waiters.size === 0 || !file.wasTouchedWithin(SUSPENDED_AFTER_MS, now)) continue;
      for (const waiter of waiters.values()) entries.waiters.push(waiter);
    }

    // Read the leftovers last. A lease's leftover is written before the lease is removed, so in this order we cannot
    // miss both.
    const { leftovers, floors } = this.#readFloorsAndLeftovers(now);
    const unwritten = [...this.#unremovable.values()].flat().filter((each) => !isExpired(each, undefined, now.clockMs));
    return { ...entries, leftovers: [...leftovers, ...unwritten], floors, readAtMs: now.clockMs };
  }

  /** Whether any lease from the last reading has ended. Waiters poll this, because a killed holder sends no event. */
  anyLeaseEnded(): boolean {
    return [...this.#followed].some(([path, file]) => path.endsWith('.lease') && !file.isHeld());
  }

  /** Whether a pool from the last reading has left the queue, died or been suspended. */
  hasStoppedWaiting(poolId: string): boolean {
    const [, file] = [...this.#followed].findLast(([path]) => path.endsWith('.queue') && idOf(path) === poolId) ?? [];
    file?.catchUp();
    return file !== undefined && !(file.isHeld() && file.wasTouchedWithin(SUSPENDED_AFTER_MS, readClock()));
  }

  /** Closes every file. The next reading opens them again. */
  closeFiles(): void {
    for (const file of this.#followed.values()) file.close();
    this.#followed.clear();
  }

  /** The valid files of other processes, one for each lease or pool. */
  #liveFiles(wanted: RegExp, own: OwnEntries, now: Moment): FollowedFile[] {
    const folder = this.#folder;
    const live = new Map<string, { path: string; file: FollowedFile }>();
    const visited = new Set<string>();
    for (let listings = 1; ; listings++) {
      const names = listing(folder, now);
      const others = names.filter((name) => wanted.test(name) && !own.has(idOf(name)));
      const listed = new Set(others.map((name) => join(folder, name)));
      const mayBeThere = (path: string) => listed.has(path) || !wanted.test(path);
      for (const path of this.#unremovable.keys()) if (!mayBeThere(path)) this.#unremovable.delete(path);
      this.#unlocked.keep(mayBeThere);

      let anyHasGone = false;
      for (const path of [...listed, ...this.#followed.keys()]) {
        if (visited.has(path) || !wanted.test(path)) continue;
        visited.add(path);
        const file = this.#liveFile(path, listed.has(path), now);
        const key = idOf(path) + extname(path);
        const rival = live.get(key);
        if (!file) anyHasGone = true;
        else if (!rival || serialOf(rival.path) < serialOf(path)) live.set(key, { path, file });
      }
      // If a file has gone, its replacement was written first, but perhaps after our listing. So we list the folder
      // again.
      if (!anyHasGone || listings === MOST_LISTINGS) return [...live.values()].map(({ file }) => file);
    }
  }

  /** Returns the file with its contents up to date, or undefined if it no longer counts. */
  #liveFile(path: string, listed: boolean, now: Moment): FollowedFile | undefined {
    const file = this.#follow(path, listed);
    if (!file) return undefined;
    if (file.isHeld()) {
      if (file.damage) this.#warnOf(path, file.damage);
      return file;
    }
    // Check that the path still names this file. While we have it open, no other file can have its inode number.
    const isNamed = lstatSync(path, { throwIfNoEntry: false })?.ino === file.stats.ino;
    if (isNamed && this.#unlocked.mayLive(path, file, now)) return file;
    try {
      if (isNamed && !this.#unremovable.has(path)) this.#removeDead(path, file, now);
    } finally {
      file.close();
      this.#followed.delete(path);
    }
    return undefined;
  }

  #follow(path: string, listed: boolean): FollowedFile | undefined {
    const known = this.#followed.get(path);
    known?.catchUp();
    const replaced = listed && known && lstatSync(path, { throwIfNoEntry: false })?.ino !== known.stats.ino;
    if (known && !replaced) return known;
    const file = this.#open(path);
    if (!file) return known;
    known?.close();
    this.#followed.set(path, file);
    return file;
  }

  /** Opens an entry's file. Returns undefined only if the file certainly holds no lease, and otherwise throws. */
  #open(path: string): FollowedFile | undefined {
    try {
      return new FollowedFile(path, this.#locks);
    } catch (error) {
      const code = codeOf(error);
      // Windows reports EPERM where others report EACCES. It also does so for a deleted file that is still open, but
      // `discard` renames such files, so we never open them.
      const isDenied = code === 'EACCES' || code === 'EPERM';
      if (code === 'ELOOP' || code === 'ENXIO') tryRemove(path);
      else if (isDenied && !path.endsWith('.lease')) this.#warnOf(path, 'permission denied');
      else if (code !== 'ENOENT') throw error;
      return undefined;
    }
  }

  #readFloorsAndLeftovers(now: Moment): Pick<Entries, 'leftovers' | 'floors'> {
    for (let listings = 1; ; listings++) {
      const names = listing(this.#events, now);
      for (const name of names) if (isExpiredEvent(name, now.clockMs)) tryRemove(join(this.#events, name));
      const notes = this.#floorsAndLeftovers.read(names);
      if (notes.isWhole || listings === MOST_LISTINGS) return notes;
    }
  }

  #removeDead(path: string, file: FollowedFile, now: Moment): void {
    const diedJustNow = performance.now() - file.heldAt < RETURN_MS || file.wasTouchedWithin(RETURN_MS, now);
    const { lease } = file.contents;
    // If the holder died long ago, the driver has reclaimed its memory, and what is on the card may be another
    // program's.
    const left = lease ? leftoversOf(lease, diedJustNow ? 'returning' : 'kept', now.clockMs) : [];
    const uid = process.getuid?.() ?? 0;
    const notes =
      uid === 0 || uid === file.stats.uid ? left.map((leftover) => writeLeftover(this.#events, leftover)) : [];
    if (file.stats.isFile() ? discard(path) : tryRemove(path)) return;
    // We could not delete the file, which on Windows we cannot know beforehand. Take our leftovers back, or every new
    // process would add another set for the same lease.
    for (const note of notes) discard(note);
    this.#unremovable.set(path, diedJustNow ? left : []);
  }

  #warnOf(path: string, cause: string): void {
    const message =
      `the ledger's entry ${printable(path)} cannot be read whole (${cause}), so memory that it ` +
      'reserves may be given to others. If a newer vramkit wrote it, upgrade this one.';
    this.#warn({ code: 'LEDGER_ENTRY_UNREADABLE', message });
  }
}
