// Reads what others have in the ledger's folder, and clears what the dead left there.
import { lstatSync, readdirSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { codeOf, type Warning } from '../../errors';
import { printable } from '../../text/printable';
import { type Entries, type LeaseEntry, type Leftover, RETURN_MS, type Waiter } from '../model/entries';
import { isSpent, leftoversOf } from '../model/leftovers';
import { type Moment, readClock } from '../model/time';
import { isSpentEvent } from './events';
import { discard, type Locks, tryRemove } from './files';
import { FollowedFile } from './followed-file';
import { UnlockedLeases } from './liveness';
import { NoteReader, writeLeftover } from './notes';

/** A waiter that has not touched its file for this long is suspended, and loses its turn. */
const ASLEEP_MS = 4000;
const DRAFT_LIFE_MS = 60_000;
const MOST_LISTINGS = 10;

/** A file's name begins with the id of its lease or pool. A journal's serial number follows. */
const idOf = (path: string) => basename(path).split('.')[0] as string;
const serialOf = (path: string) => Number(basename(path).split('.')[1]);

/** The lease of a holder that has stopped touching its file. */
const unattended = (lease: LeaseEntry, isKept: boolean): LeaseEntry => ({
  ...lease,
  holder: isKept ? 'gone' : 'suspended',
});

/** What the caller has itself, and knows better than its files do. */
interface OwnEntries {
  leases: LeaseEntry[];
  waiters: Iterable<Waiter>;
  /** Whether the lease or pool with this id is the caller's. */
  has(id: string): boolean;
}

/** Removes what a writer that was killed while it made or removed a file has left of it. */
function clearRemnant(path: string, { wallMs }: Moment): void {
  try {
    if (path.endsWith('.gone') || wallMs - lstatSync(path).mtimeMs > DRAFT_LIFE_MS) tryRemove(path);
  } catch {} // its writer has finished with it
}

function listing(folder: string, now: Moment): string[] {
  const names = readdirSync(folder);
  for (const name of names) if (/\.(draft|gone)$/.test(name)) clearRemnant(join(folder, name), now);
  return names;
}

export class Reader {
  readonly #folder: string;
  readonly #events: string;
  readonly #locks: Locks;
  readonly #warn: (warning: Warning) => void;
  /** By path. */
  readonly #followed = new Map<string, FollowedFile>();
  readonly #unlocked = new UnlockedLeases();
  readonly #notes: NoteReader;
  /** Dead files that only their own user can remove, by path, with what they left when first found. */
  readonly #unremovable = new Map<string, Leftover[]>();

  constructor(folder: string, locks: Locks, warn: (warning: Warning) => void) {
    this.#folder = folder;
    this.#events = join(folder, 'events');
    this.#notes = new NoteReader(this.#events);
    this.#locks = locks;
    this.#warn = warn;
  }

  read(own: OwnEntries, withWaiters: boolean): Entries {
    const now = readClock();
    const entries = { leases: [...own.leases], waiters: [...own.waiters] };
    const wanted = withWaiters ? /\.(lease|queue)$/ : /\.lease$/;
    for (const file of this.#liveFiles(wanted, own, now)) {
      const { lease, waiters } = file.contents;
      // A keeper touches the file, and does not write to it.
      if (lease)
        entries.leases.push(
          lease.isOtherVersion || file.wasWrittenWithin(ASLEEP_MS, now)
            ? lease
            : unattended(lease, file.wasTouchedWithin(ASLEEP_MS, now)),
        );
      if (waiters.size === 0 || !file.wasTouchedWithin(ASLEEP_MS, now)) continue;
      for (const waiter of waiters.values()) entries.waiters.push(waiter);
    }

    // Read last: whoever removes a lease notes its leftover first.
    const { leftovers, floors } = this.#readNotes(now);
    const unnoted = [...this.#unremovable.values()].flat().filter((each) => !isSpent(each, undefined, now.clockMs));
    return { ...entries, leftovers: [...leftovers, ...unnoted], floors, readAtMs: now.clockMs };
  }

  /** Whether a lease of the last reading has ended. A kill makes no event, so waiters ask. */
  anyLeaseEnded(): boolean {
    return [...this.#followed].some(([path, file]) => path.endsWith('.lease') && !file.isHeld());
  }

  /** Whether a pool of the last reading has left the queue, died or been suspended. */
  hasStoppedWaiting(poolId: string): boolean {
    const [, file] = [...this.#followed].findLast(([path]) => path.endsWith('.queue') && idOf(path) === poolId) ?? [];
    file?.catchUp();
    return file !== undefined && !(file.isHeld() && file.wasTouchedWithin(ASLEEP_MS, readClock()));
  }

  /** Lets go of every file, until the next reading. */
  rest(): void {
    for (const file of this.#followed.values()) file.close();
    this.#followed.clear();
  }

  /** The others' files that count, one for each id. */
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
      // Whatever takes the place of a file that has gone was written first, but perhaps after this listing.
      if (!anyHasGone || listings === MOST_LISTINGS) return [...live.values()].map(({ file }) => file);
    }
  }

  /** The file, read to its end, if it still counts. */
  #liveFile(path: string, listed: boolean, now: Moment): FollowedFile | undefined {
    const file = this.#follow(path, listed);
    if (!file) return undefined;
    if (file.isHeld()) {
      if (file.damage) this.#warnOf(path, file.damage);
      return file;
    }
    // Until it is closed, no other file can have its number.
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

  /** Undefined only where it is certain that there is no such entry. */
  #open(path: string): FollowedFile | undefined {
    try {
      return new FollowedFile(path, this.#locks);
    } catch (error) {
      const code = codeOf(error);
      // Windows says EPERM for EACCES. It says the same of a deleted file that is still open, but `discard` renames those.
      const isDenied = code === 'EACCES' || code === 'EPERM';
      if (code === 'ELOOP' || code === 'ENXIO') tryRemove(path);
      else if (isDenied && !path.endsWith('.lease')) this.#warnOf(path, 'permission denied');
      else if (code !== 'ENOENT') throw error;
      return undefined;
    }
  }

  #readNotes(now: Moment): Pick<Entries, 'leftovers' | 'floors'> {
    for (let listings = 1; ; listings++) {
      const names = listing(this.#events, now);
      for (const name of names) if (isSpentEvent(name, now.clockMs)) tryRemove(join(this.#events, name));
      const notes = this.#notes.read(names);
      if (notes.isWhole || listings === MOST_LISTINGS) return notes;
    }
  }

  #removeDead(path: string, file: FollowedFile, now: Moment): void {
    const diedJustNow = performance.now() - file.heldAt < RETURN_MS || file.wasTouchedWithin(RETURN_MS, now);
    const { lease } = file.contents;
    // After an old death, what is on the card may as well be an outsider's that has come since.
    const left = lease ? leftoversOf(lease, diedJustNow ? 'returning' : 'kept', now.clockMs) : [];
    const uid = process.getuid?.() ?? 0;
    const notes =
      uid === 0 || uid === file.stats.uid ? left.map((leftover) => writeLeftover(this.#events, leftover)) : [];
    if (file.stats.isFile() ? discard(path) : tryRemove(path)) return;
    // Windows has no uid to go by. If the notes stayed, every newcomer would note this lease's end again.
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
