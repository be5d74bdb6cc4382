import type { Entries, Floor, LeaseEntry, Leftover, Waiter } from '../model/entries';

/** `called` is true if the event was addressed to this pool, which should then look for room at once. */
export type Listener = (called: boolean) => void;

/**
 * The place in the queue of a pool's first waiter. The nearer it is to the front, the more closely the pool watches.
 */
export interface QueuePlace {
  /** The number of waiters ahead that want the same device, plus 1. */
  rank: number;
  /** The pool of the waiter directly ahead. */
  behindPoolId: string | null;
}

/** A pool up to this rank polls for room itself. Pools further back are woken by whichever pool finds room for them. */
export const FRONT_RANK = 3;
/** A pool up to this rank watches the folder, and so is woken at once. Pools further back notice within a second. */
export const NEAR_RANK = 32;

/** The leases and waiters of a host, or of a process, as one pool reads and writes them. */
export interface Ledger {
  /**
   * Set this to false while the pool cannot read the GPUs. Its waiters then look suspended, and others may pass them.
   */
  awake: boolean;

  /** Reads all entries, and throws if any could be missing. `waiters: false` skips the other pools' waiters. */
  read(options?: { waiters?: boolean }): Entries;
  /** Takes the lock that lets processes grant one at a time. Resolves with the function that unlocks. */
  lock(): Promise<() => void>;

  /** Adds a waiter, or replaces the waiter that has the same id. */
  putWaiter(waiter: Waiter): void;
  removeWaiter(id: string): void;

  /** One of this pool's leases. */
  lease(id: string): LeaseEntry | undefined;
  /**
   * Adds a lease, or replaces the lease that has the same id. Throws if the change reserves more and cannot be written.
   */
  putLease(lease: LeaseEntry): void;
  removeLease(id: string): void;
  /** A descriptor that keeps the lease alive for as long as a process that inherits it keeps it open. */
  lockFd(id: string): number | undefined;

  /**
   * Records memory that an ended lease may still occupy. Call it before `removeLease`, so that no reader misses both.
   */
  addLeftover(leftover: Leftover): void;
  /**
   * Stores a floor, and ignores a failure. Without the newest floor, readers safely count all unattributed memory as
   * floor.
   */
  putFloor(floor: Floor): void;

  /** Tells every waiter, in this and other processes, to look for room again. */
  announce(): void;
  /** Tells another pool to look for room now. */
  callOn(poolId: string): void;
  /** Tells a pool, which may be this pool, that one of its leases is asked to give up its memory. */
  callHolder(poolId: string): void;
  /**
   * Calls `listener` whenever one of this pool's leases may have been asked to leave. The returned function stops that.
   */
  listenAsHolder(listener: () => void): () => void;
  /** Calls `listener` whenever there may be more room. The returned function stops that. */
  listen(listener: Listener): () => void;
  /**
   * Sets how closely to watch for events, by the pool's place in the queue. Returns true if an event may have been
   * missed.
   */
  follow(place: QueuePlace): boolean;
  /** Keeps other processes' files open between readings, until the returned function is called. */
  retain(): () => void;
}
