// One pool's part in the host's ledger: a locked file for each lease, and one for all its waiters.
import type { FSWatcher } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, type Warning } from '../../errors';
import { ADDON_REMEDY, native } from '../../native';
import { ensureSharedFolder, stateFolder } from '../../state-folder';
import type { Entries, LeaseEntry, Returning, Waiter } from '../entries';
import { type Listener, noteReturning, wakeWaiters, watchEvents } from './events';
import type { Locks } from './files';
import type { LeaseLine, QueueLine } from './format';
import { HeldFile } from './held-file';
import { Reader } from './reader';
import { Turn } from './turn';

/** Lines about waiters who have left are dropped once there are this many more of them than waiters. */
const SLACK_LINES = 2000;

export function ledgerPath(simulated: boolean): string {
  return simulated ? join(stateFolder(), 'simulated') : stateFolder();
}

export class Folder {
  readonly turn: Turn;
  readonly reader: Reader;
  readonly #path: string;
  readonly #events: string;
  readonly #folders: string[];
  readonly #poolId: string;
  readonly #locks: Locks;
  readonly #leases = new Map<string, HeldFile>();
  #queue: { file: HeldFile; lines: number } | undefined;

  constructor(simulated: boolean, poolId: string, warn: (warning: Warning) => void) {
    const loaded = native();
    if (!loaded.addon) throw new Error(`its file locks need the addon: ${loaded.failure}. ${ADDON_REMEDY}`);
    this.#locks = loaded.addon;
    this.#poolId = poolId;
    this.#path = ledgerPath(simulated);
    this.#events = join(this.#path, 'events');
    this.#folders = [...(simulated ? [dirname(this.#path)] : []), this.#path, this.#events];
    this.turn = new Turn(join(this.#path, 'turn.lock'), this.#locks);
    this.reader = new Reader(this.#path, this.#locks, warn);
    this.#makeFolders();
  }

  /** Throws unless a file can be written and locked here. */
  tryWriting(): void {
    this.#hold(`${this.#poolId}.queue`, []).remove();
  }

  /** What others have in the ledger. */
  read(): Entries {
    const isOwn = (name: string) =>
      name === `${this.#poolId}.queue` || this.#leases.has(name.slice(0, -'.lease'.length));
    return this.#remaking(() => this.reader.read(isOwn));
  }

  addLease(lease: LeaseEntry): void {
    this.#leases.set(lease.id, this.#hold(`${lease.id}.lease`, [{ lease }]));
  }

  amendLease(id: string, line: LeaseLine): void {
    this.#leases.get(id)?.append(line);
  }

  removeLease(id: string, returning: Returning[]): void {
    for (const memory of returning) noteReturning(this.#events, id, memory);
    this.#leases.get(id)?.remove();
    this.#leases.delete(id);
  }

  lockFd(id: string): number | undefined {
    return this.#leases.get(id)?.lockFd;
  }

  /** `waiters` is the pool's queue with the change made. */
  changeQueue(change: QueueLine, waiters: Map<string, Waiter>): void {
    const queue = this.#queue;
    if (queue && waiters.size > 0 && queue.lines < 2 * waiters.size + SLACK_LINES) {
      try {
        queue.file.append(change);
        queue.lines++;
        return;
      } catch {
        // A waiter who has left must not stay on record. Removing the file needs no room.
      }
    }
    this.#rewriteQueue(waiters);
  }

  /** Puts back what a cleaner has deleted. */
  repair(leases: Map<string, LeaseEntry>, waiters: Map<string, Waiter>): void {
    for (const [id, file] of this.#leases) {
      if (!file.isIntact()) this.#remaking(() => file.rewrite([{ lease: leases.get(id) }]));
    }
    if (waiters.size > 0 && !this.#queue?.file.isIntact()) this.#rewriteQueue(waiters);
  }

  heartbeat(): void {
    this.#queue?.file.touch();
  }

  wakeOthers(poolId?: string): void {
    wakeWaiters(this.#events, this.#poolId, poolId);
  }

  watch(listener: Listener): FSWatcher | undefined {
    return watchEvents(this.#events, this.#poolId, listener);
  }

  #rewriteQueue(waiters: Map<string, Waiter>): void {
    this.#queue?.file.remove();
    this.#queue = undefined;
    const lines = [...waiters.values()].map((wait) => ({ wait }));
    if (lines.length > 0) this.#queue = { file: this.#hold(`${this.#poolId}.queue`, lines), lines: lines.length };
  }

  #hold(name: string, lines: object[]): HeldFile {
    return this.#remaking(() => new HeldFile(join(this.#path, name), this.#locks, lines));
  }

  #makeFolders(): void {
    for (const folder of this.#folders) ensureSharedFolder(folder);
  }

  // A cleaner may still be at work while the folders are made again.
  #remaking<T>(act: () => T): T {
    for (let tries = 0; ; tries++) {
      try {
        if (tries > 0) this.#makeFolders();
        return act();
      } catch (error) {
        if (codeOf(error) !== 'ENOENT' || tries === 5) throw error;
      }
    }
  }
}
