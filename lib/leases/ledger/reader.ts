// Reads what other pools have in the ledger's folder, and clears what the dead left there.
import { lstatSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, type Warning } from '../../errors';
import { printable } from '../../text/printable';
import { type Entries, RETURN_MS, type Returning, returningFrom } from '../entries';
import { noteReturning, readReturning } from './events';
import { type Locks, tryRemove } from './files';
import { FollowedFile } from './followed-file';

/** A waiter that has not touched its file for this long is suspended, and loses its turn. */
const ASLEEP_MS = 4000;
const DRAFT_LIFE_MS = 60_000;

export class Reader {
  readonly #folder: string;
  readonly #events: string;
  readonly #locks: Locks;
  readonly #warn: (warning: Warning) => void;
  readonly #followed = new Map<string, FollowedFile>();
  /** Dead files that only their own user can remove, and when each was first found so. */
  #unremovable = new Map<string, Returning[]>();

  constructor(folder: string, locks: Locks, warn: (warning: Warning) => void) {
    this.#folder = folder;
    this.#events = join(folder, 'events');
    this.#locks = locks;
    this.#warn = warn;
  }

  read(isOwn: (name: string) => boolean): Entries {
    const nowMs = Date.now();
    const listed = new Set(readdirSync(this.#folder));
    const entries: Entries = { leases: [], waiters: [], returning: [] };
    for (const name of new Set([...listed, ...this.#followed.keys()])) {
      if (name.endsWith('.draft')) this.#clearDraft(name, nowMs);
      if (!/\.(lease|queue)$/.test(name) || isOwn(name)) continue;
      const file = this.#follow(name, listed.has(name));
      if (!file) continue;
      if (!file.isHeld()) {
        this.#bury(name, file, nowMs);
        continue;
      }
      const { lease, waiters } = file.contents;
      if (file.damage) this.#warnOf(name, file.damage);
      if (lease) entries.leases.push(lease);
      if (Math.abs(nowMs - file.stats.mtimeMs) < ASLEEP_MS)
        for (const waiter of waiters.values()) entries.waiters.push(waiter);
    }
    this.#unremovable = new Map([...this.#unremovable].filter(([name]) => listed.has(name)));
    const recent = [...this.#unremovable.values()].flat().filter(({ sinceMs }) => nowMs - sinceMs < RETURN_MS);
    // Read last: whoever removes a lease notes its memory first.
    entries.returning = [...readReturning(this.#events, nowMs), ...recent];
    return entries;
  }

  /** Whether a lease of the last reading has ended. A kill makes no event, so waiters ask. */
  anyLeaseEnded(): boolean {
    return [...this.#followed].some(([name, file]) => name.endsWith('.lease') && !file.isHeld());
  }

  /** Lets go of every file, until the next reading. */
  rest(): void {
    for (const file of this.#followed.values()) file.close();
    this.#followed.clear();
  }

  /** The file, read to its end. */
  #follow(name: string, listed: boolean): FollowedFile | undefined {
    const known = this.#followed.get(name);
    known?.catchUp();
    const replaced = listed && known?.stats.nlink === 0;
    if (known && !replaced) return known;
    const path = join(this.#folder, name);
    try {
      const file = new FollowedFile(path, this.#locks);
      known?.close();
      this.#followed.set(name, file);
      return file;
    } catch (error) {
      const code = codeOf(error);
      if (code === 'ELOOP' || code === 'ENXIO') tryRemove(path);
      else if (code === 'EACCES') this.#warnOf(name, 'permission denied');
      // Windows says EPERM of a file that is being deleted. Any other error must not read as "no such lease".
      else if (code !== 'ENOENT' && code !== 'EPERM') throw error;
      return known;
    }
  }

  #bury(name: string, file: FollowedFile, nowMs: number): void {
    const path = join(this.#folder, name);
    // Until it is closed, no other file can have its number.
    const stillThere = lstatSync(path, { throwIfNoEntry: false })?.ino === file.stats.ino;
    file.close();
    this.#followed.delete(name);
    if (!stillThere || this.#unremovable.has(name)) return;
    const { lease } = file.contents;
    const returning = lease ? returningFrom(lease, nowMs) : [];
    const uid = process.getuid?.() ?? 0;
    const removable = uid === 0 || uid === file.stats.uid;
    if (removable) for (const memory of returning) noteReturning(this.#events, name, memory);
    if (!tryRemove(path)) this.#unremovable.set(name, removable ? [] : returning);
  }

  #clearDraft(name: string, nowMs: number): void {
    const path = join(this.#folder, name);
    if (nowMs - (lstatSync(path, { throwIfNoEntry: false })?.mtimeMs ?? nowMs) > DRAFT_LIFE_MS) tryRemove(path);
  }

  #warnOf(name: string, cause: string): void {
    const message =
      `the ledger's entry ${printable(join(this.#folder, name))} cannot be read whole (${cause}), so memory that it ` +
      'reserves may not be held back. If a newer vramkit wrote it, upgrade this one.';
    this.#warn({ code: 'LEDGER_ENTRY_UNREADABLE', message });
  }
}
