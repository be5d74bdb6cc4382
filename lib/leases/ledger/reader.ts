// Reads what others have in the ledger's folder, and clears what the dead left there.
import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, type Warning } from '../../errors';
import { printable } from '../../text/printable';
import { leftByDead, stillCounting } from '../decide/leftovers';
import { type Entries, type LeaseEntry, type Leftover, RETURN_MS, type Waiter } from '../model/entries';
import { type Now, readClock } from '../model/time';
import { isSpentEvent } from './events';
import { type Locks, tryRemove } from './files';
import { FollowedFile } from './followed-file';
import { noteNamed, writeNote } from './leftover-notes';

/** A waiter that has not touched its file for this long is suspended, and loses its turn. */
const ASLEEP_MS = 4000;
const DRAFT_LIFE_MS = 60_000;

/** A holder that is dead or suspended is not given the time that it asked for to answer. */
const unattended = (lease: LeaseEntry, isKept: boolean): LeaseEntry => ({
  ...lease,
  holder: isKept ? 'gone' : 'suspended',
  eviction: lease.eviction && { ...lease.eviction, answerMs: 0 },
});

/** What the caller has itself, and knows better than its files do. */
export interface OwnEntries {
  leases: LeaseEntry[];
  waiters: Iterable<Waiter>;
  caches: Iterable<Leftover>;
  /** Whether a file is the caller's. */
  has(name: string): boolean;
}

export class Reader {
  readonly #folder: string;
  readonly #events: string;
  readonly #locks: Locks;
  readonly #warn: (warning: Warning) => void;
  /** By path. */
  readonly #followed = new Map<string, FollowedFile>();
  /** By name. A note never changes once it is whole. */
  #notes = new Map<string, Leftover>();
  /** Dead files that only their own user can remove, by path, with what they left when first found. */
  readonly #unremovable = new Map<string, Leftover[]>();

  constructor(folder: string, locks: Locks, warn: (warning: Warning) => void) {
    this.#folder = folder;
    this.#events = join(folder, 'events');
    this.#locks = locks;
    this.#warn = warn;
  }

  read(own: OwnEntries, withWaiters: boolean): Entries {
    const now = readClock();
    const entries: Entries = { leases: [...own.leases], waiters: [...own.waiters], leftovers: [] };
    const wanted = withWaiters ? /\.(lease|queue)$/ : /\.lease$/;
    for (const file of this.#liveFiles(this.#folder, readdirSync(this.#folder), wanted, own.has, now)) {
      const { lease, waiters } = file.contents;
      // A keeper touches the file, and does not write to it.
      if (lease)
        entries.leases.push(
          file.wasWrittenWithin(ASLEEP_MS, now) ? lease : unattended(lease, file.wasTouchedWithin(ASLEEP_MS, now)),
        );
      if (waiters.size === 0 || !file.wasTouchedWithin(ASLEEP_MS, now)) continue;
      for (const waiter of waiters.values()) entries.waiters.push(waiter);
    }

    // Read last: whoever removes a lease notes its leftover first.
    let names = readdirSync(this.#events);
    const caches = this.#liveFiles(this.#events, names, /\.cache$/, own.has, now);
    if (names.filter((name) => name.endsWith('.cache') && !own.has(name)).length > caches.length)
      names = readdirSync(this.#events);
    const notes = this.#readNotes(names, now);
    const all = [
      ...own.caches,
      ...caches.flatMap(({ contents }) => [...contents.leftovers.values()]),
      ...notes.values(),
      ...[...this.#unremovable.values()].flat(),
    ];
    entries.leftovers = stillCounting(all, entries.leases, now);
    for (const [name, note] of notes) if (!entries.leftovers.includes(note)) tryRemove(join(this.#events, name));
    return entries;
  }

  /** Whether a lease of the last reading has ended. A kill makes no event, so waiters ask. */
  anyLeaseEnded(): boolean {
    return [...this.#followed].some(([path, file]) => path.endsWith('.lease') && !file.isHeld());
  }

  /** Whether a pool of the last reading has left the queue, died or been suspended. */
  hasStoppedWaiting(poolId: string): boolean {
    const file = this.#followed.get(join(this.#folder, `${poolId}.queue`));
    file?.catchUp();
    return file !== undefined && !(file.isHeld() && file.wasTouchedWithin(ASLEEP_MS, readClock()));
  }

  /** Lets go of every file, until the next reading. */
  rest(): void {
    for (const file of this.#followed.values()) file.close();
    this.#followed.clear();
  }

  #liveFiles(
    folder: string,
    names: string[],
    wanted: RegExp,
    isOwn: (name: string) => boolean,
    now: Now,
  ): FollowedFile[] {
    for (const name of names) if (name.endsWith('.draft')) this.#clearDraft(join(folder, name), now);
    const listed = new Set(names.flatMap((name) => (wanted.test(name) && !isOwn(name) ? join(folder, name) : [])));
    for (const path of this.#unremovable.keys())
      if (wanted.test(path) && !listed.has(path)) this.#unremovable.delete(path);
    const known = [...this.#followed.keys()].filter((path) => wanted.test(path));

    return [...new Set([...listed, ...known])].flatMap((path) => {
      const file = this.#follow(path, listed.has(path));
      if (!file) return [];
      if (!file.isHeld()) {
        this.#removeDead(path, file, now);
        return [];
      }
      if (file.damage) this.#warnOf(path, file.damage);
      return file;
    });
  }

  /** The file, read to its end. */
  #follow(path: string, listed: boolean): FollowedFile | undefined {
    const known = this.#followed.get(path);
    known?.catchUp();
    const replaced = listed && known?.stats.nlink === 0;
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
      if (code === 'ELOOP' || code === 'ENXIO') tryRemove(path);
      else if (code === 'EACCES' && !path.endsWith('.lease')) this.#warnOf(path, 'permission denied');
      // Windows says EPERM of a file that is being deleted.
      else if (code !== 'ENOENT' && !(code === 'EPERM' && process.platform === 'win32')) throw error;
      return undefined;
    }
  }

  /** By name. */
  #readNotes(names: string[], now: Now): Map<string, Leftover> {
    const notes = new Map<string, Leftover>();
    const whole = new Map<string, Leftover>();
    for (const name of names) {
      const path = join(this.#events, name);
      if (isSpentEvent(name, now.clockMs)) tryRemove(path);
      const named = noteNamed(name);
      const written = named && (this.#notes.get(name) ?? this.#readNote(path));
      if (written) whole.set(name, written);
      if (named) notes.set(name, written ?? named);
    }
    this.#notes = whole;
    return notes;
  }

  #readNote(path: string): Leftover | undefined {
    const file = this.#open(path);
    file?.close();
    const [leftover] = file?.contents.leftovers.values() ?? [];
    // A cache counts for as long as its file is locked, and a note has no lock.
    return leftover?.state === 'cached' ? undefined : leftover;
  }

  #removeDead(path: string, file: FollowedFile, now: Now): void {
    // Until it is closed, no other file can have its number.
    const stillThere = lstatSync(path, { throwIfNoEntry: false })?.ino === file.stats.ino;
    const diedJustNow = performance.now() - file.heldAt < RETURN_MS || file.wasTouchedWithin(RETURN_MS, now);
    file.close();
    this.#followed.delete(path);
    if (!stillThere || this.#unremovable.has(path)) return;

    const { lease, leftovers } = file.contents;
    const left = leftByDead(lease, [...leftovers.values()], now, diedJustNow);
    const uid = process.getuid?.() ?? 0;
    const removable = uid === 0 || uid === file.stats.uid;
    if (removable) for (const leftover of left) writeNote(this.#events, leftover);
    if (!tryRemove(path)) this.#unremovable.set(path, !removable && diedJustNow ? left : []);
  }

  #clearDraft(path: string, { wallMs }: Now): void {
    if (wallMs - (lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? wallMs) > DRAFT_LIFE_MS) tryRemove(path);
  }

  #warnOf(path: string, cause: string): void {
    const message =
      `the ledger's entry ${printable(path)} cannot be read whole (${cause}), so memory that it ` +
      'reserves may be given to others. If a newer vramkit wrote it, upgrade this one.';
    this.#warn({ code: 'LEDGER_ENTRY_UNREADABLE', message });
  }
}
