// One pool's access to the host's ledger. The pool keeps a locked file for each of its leases, and one for all its
// waiters.
import type { FSWatcher } from 'node:fs';
import { join } from 'node:path';
import type { Warning } from '../../errors';
import {
  type Entries,
  type Floor,
  type LeaseEntry,
  type Leftover,
  RETURN_MS,
  reservedSize,
  type Waiter,
} from '../model/entries';
import { isIncludedIn } from '../model/leftovers';
import { AdmissionLock } from './admission-lock';
import { leaveCall, pollEvents, wake, watchEvents } from './events';
import { isTemporary, ledgerUnavailable, unwritableWarning } from './failures';
import { tryRemove } from './files';
import { writeFloor, writeLeftover } from './floors-and-leftovers';
import type { Folder } from './folder';
import { leaveLine, waiterLine } from './format';
import { Journal } from './journal';
import { LeaseFile } from './lease-file';
import { FRONT_RANK, type Ledger, type Listener, NEAR_RANK, type QueuePlace } from './ledger';
import { Reader } from './reader';

const UPKEEP_MS = 200;
/**
 * How often a pool touches its files to show that it is running. A pool that is far back in the queue also does its
 * upkeep only this often.
 */
const HEARTBEAT_MS = 1000;

/** The name under which a pool is woken about its leases. It is woken about its waiters under its plain id. */
const asHolder = (poolId: string) => `${poolId}holder`;

/** Whether a change reserves something new, which other processes could also take if they did not see the change. */
const claimsMore = (lease: LeaseEntry, before: LeaseEntry) =>
  reservedSize(lease) > reservedSize(before) ||
  (lease.workersPerDevice ?? Infinity) < (before.workersPerDevice ?? Infinity) ||
  (before.reservation.state === 'allocated' && lease.reservation.state !== 'allocated');

export interface FolderSettings {
  poolId: string;
  warn(warning: Warning): void;
}

export class FolderLedger implements Ledger {
  awake = true;
  readonly #folder: Folder;
  readonly #settings: FolderSettings;
  readonly #reader: Reader;
  readonly #lock: AdmissionLock;
  readonly #leases = new Map<string, LeaseFile>();
  readonly #queue: Journal<Waiter>;
  /** By path: the leftovers that this pool has written, and that no floor stored by this pool includes yet. */
  readonly #leftovers = new Map<string, Leftover>();
  #retained = 0;
  #listening: { listener: Listener; place: QueuePlace; poll(): void; watcher?: FSWatcher } | undefined;
  #upkeep: { timer: NodeJS.Timeout; everyMs: number } | undefined;
  #pollAsHolder: (() => void) | undefined;
  #touchedAt = 0;
  #warned = false;

  constructor(folder: Folder, settings: FolderSettings) {
    this.#folder = folder;
    this.#settings = settings;
    this.#reader = new Reader(folder.path, folder.locks, settings.warn);
    this.#lock = new AdmissionLock(join(folder.path, 'turn.lock'), folder.locks);
    this.#queue = new Journal(folder, join(folder.path, settings.poolId), 'queue', waiterLine);
  }

  read({ waiters = true } = {}): Entries {
    const leases = [...this.#leases.values()].map(({ entry }) => entry);
    const has = (id: string) => id === this.#settings.poolId || this.#leases.has(id);
    const release = this.retain();
    try {
      const own = () => ({ has, leases, waiters: this.#queue.entries.values() });
      return this.#folder.recreatingIfDeleted(() => this.#reader.read(own(), waiters));
    } catch (cause) {
      throw ledgerUnavailable(this.#folder.path, cause, 'read');
    } finally {
      release();
    }
  }

  lock(): Promise<() => void> {
    return this.#lock.take();
  }

  putWaiter(waiter: Waiter): void {
    try {
      this.#queue.put(waiter.id, waiter);
    } catch (cause) {
      if (!isTemporary(cause)) throw ledgerUnavailable(this.#folder.path, cause, 'used');
      this.#warnOf(cause);
    }
    this.#scheduleUpkeep();
  }

  removeWaiter(id: string): void {
    this.#warnOnError(() => this.#queue.delete(id, leaveLine(id)));
  }

  lease(id: string): LeaseEntry | undefined {
    return this.#leases.get(id)?.entry;
  }

  putLease(lease: LeaseEntry): void {
    const file = this.#leases.get(lease.id);
    try {
      if (file) file.put(lease);
      else this.#leases.set(lease.id, new LeaseFile(this.#folder, lease));
    } catch (cause) {
      if (!file || claimsMore(lease, file.entry)) throw ledgerUnavailable(this.#folder.path, cause, 'used');
      // A change that reserves nothing new can be written later. Until then, other processes only keep too much memory
      // free.
      file.putLater(lease);
      this.#warnOf(cause);
    }
    this.#scheduleUpkeep();
  }

  removeLease(id: string): void {
    this.#warnOnError(() => this.#leases.get(id)?.remove());
    this.#leases.delete(id);
  }

  lockFd(id: string): number | undefined {
    return this.#leases.get(id)?.lockFd;
  }

  addLeftover(leftover: Leftover): void {
    this.#leftovers.set(writeLeftover(this.#folder.events, leftover), leftover);
  }

  putFloor(floor: Floor): void {
    if (!writeFloor(this.#folder.events, floor)) return;
    for (const [path, leftover] of this.#leftovers) {
      if (isIncludedIn(leftover, floor)) tryRemove(path);
      // Stop tracking old leftovers too. Any process that reads the ledger deletes them once they have expired.
      if (isIncludedIn(leftover, floor) || floor.atMs - leftover.endedAtMs > RETURN_MS) this.#leftovers.delete(path);
    }
  }

  announce(): void {
    wake(this.#folder.events, this.#settings.poolId);
    this.#listening?.listener(true);
  }

  callOn(poolId: string): void {
    wake(this.#folder.events, this.#settings.poolId, poolId);
    leaveCall(this.#folder.events, poolId);
  }

  callHolder(poolId: string): void {
    this.callOn(asHolder(poolId));
  }

  listenAsHolder(listener: () => void): () => void {
    const hearing = [
      this.#folder.events,
      asHolder(this.#settings.poolId),
      (called: boolean) => called && listener(),
    ] as const;
    const watcher = watchEvents(...hearing);
    // Poll as well as watch, because a watch silently stops working if a clean-up job deletes the folder.
    this.#pollAsHolder = pollEvents(...hearing);
    return () => {
      watcher?.close();
      this.#pollAsHolder = undefined;
    };
  }

  listen(listener: Listener): () => void {
    const poll = pollEvents(this.#folder.events, this.#settings.poolId, listener);
    this.#listening = { listener, poll, place: { rank: 1, behindPoolId: null } };
    const release = this.retain();
    return () => {
      this.#listening?.watcher?.close();
      this.#listening = undefined;
      release();
    };
  }

  // By default Linux gives a user only 128 inotify instances, so a pool starts watching only when it nears the front.
  follow(place: QueuePlace): boolean {
    const listening = this.#listening;
    if (!listening) return false;
    listening.place = place;
    this.#scheduleUpkeep();
    if (listening.watcher || place.rank > NEAR_RANK) return false;
    listening.watcher = watchEvents(this.#folder.events, this.#settings.poolId, listening.listener);
    return listening.watcher !== undefined;
  }

  retain(): () => void {
    this.#retained++;
    return () => {
      if (--this.#retained === 0) this.#reader.closeFiles();
    };
  }

  /** Starts or stops the timer that repairs and touches our files, or changes its interval. */
  #scheduleUpkeep(): void {
    const isFarBack = this.#leases.size === 0 && (this.#listening?.place.rank ?? 1) > FRONT_RANK;
    const everyMs = this.#leases.size + this.#queue.entries.size === 0 ? 0 : isFarBack ? HEARTBEAT_MS : UPKEEP_MS;
    if (everyMs === (this.#upkeep?.everyMs ?? 0)) return;
    clearInterval(this.#upkeep?.timer);
    this.#upkeep =
      everyMs === 0 ? undefined : { everyMs, timer: setInterval(() => this.#runUpkeep(), everyMs).unref() };
  }

  #runUpkeep(): void {
    const leases = [...this.#leases.values()];
    for (const file of [...leases, this.#queue]) this.#warnOnError(() => file.repair());
    if (performance.now() - this.#touchedAt > HEARTBEAT_MS - UPKEEP_MS) {
      this.#touchedAt = performance.now();
      for (const file of this.awake ? [...leases, this.#queue] : leases) this.#warnOnError(() => file.touch());
    }
    this.#warnOnError(() => this.#pollAsHolder?.());
    this.#checkOthers();
    this.#scheduleUpkeep();
  }

  /**
   * A killed process sends no event. So pools at the front check the leases' locks, and each pool checks the pool ahead
   * of it.
   */
  #checkOthers(): void {
    if (!this.#listening) return;
    const { listener, place, watcher, poll } = this.#listening;
    try {
      if (!watcher) poll();
      if (place.rank <= FRONT_RANK && this.#reader.anyLeaseEnded()) listener(false);
      if (place.behindPoolId && this.#reader.hasStoppedWaiting(place.behindPoolId)) listener(true);
    } catch {
      listener(false); // The round that follows reports the error.
    }
  }

  #warnOnError(act: () => void): void {
    try {
      act();
    } catch (cause) {
      this.#warnOf(cause);
    }
  }

  #warnOf(cause: unknown): void {
    if (!this.#warned) this.#settings.warn(unwritableWarning(this.#folder.path, cause));
    this.#warned = true;
  }
}
