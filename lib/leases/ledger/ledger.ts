import type { Entries, Floor, LeaseEntry, Leftover, Waiter } from '../model/entries';

/** `called` is true when this pool in particular should look. */
export type Listener = (called: boolean) => void;

/** Where a pool's best waiter stands, which says how closely the pool must follow the others. */
export interface QueuePlace {
  /** 1 and the number of waiters ahead that want the same device. */
  rank: number;
  /** The pool of the nearest of those. */
  behindPoolId: string | null;
}

/** Up to this rank a pool looks for room by itself. Those behind are called on by whoever finds room for them. */
export const FRONT_RANK = 3;
/** Up to this rank a pool hears a call at once. Those behind hear it within a second. */
export const NEAR_RANK = 32;

/** The leases and waiters of a host, or of a process, as one pool reads and writes them. */
export interface Ledger {
  /** Whether waiters show that they are awake. One that cannot read the GPUs could not take its turn. */
  awake: boolean;

  /** Throws if anything may be missing from the result. Without `waiters`, others' queues are not read. */
  read(options?: { waiters?: boolean }): Entries;
  /** Lets processes admit one at a time. Resolves with the function that unlocks. */
  lock(): Promise<() => void>;

  /** Adds a waiter, or replaces the one with its id. */
  putWaiter(waiter: Waiter): void;
  removeWaiter(id: string): void;

  /** One of this pool's leases. */
  lease(id: string): LeaseEntry | undefined;
  /** Adds a lease, or replaces the one with its id. If others may not see more reserved than before, it throws. */
  putLease(lease: LeaseEntry): void;
  removeLease(id: string): void;
  /** A descriptor that keeps the lease alive in whoever inherits it. */
  lockFd(id: string): number | undefined;

  /** Must come before the lease that leaves it is removed. */
  addLeftover(leftover: Leftover): void;
  /** Best effort: where the newest floor is missing, all that is unexplained counts as floor. */
  putFloor(floor: Floor): void;

  /** Tells every waiter, here and in other processes, to look again. */
  announce(): void;
  /** Tells another pool that it should look now. */
  callOn(poolId: string): void;
  /** Tells a pool, which may be this one, that a lease of its own is asked to leave. */
  callHolder(poolId: string): void;
  /** Calls `listener` when that may have happened to this pool, until the returned function is called. */
  listenAsHolder(listener: () => void): () => void;
  /** Calls `listener` whenever there may be more room, until the returned function is called. */
  listen(listener: Listener): () => void;
  /** True if the listener may have missed something before this call. */
  follow(place: QueuePlace): boolean;
  /** Keeps others' files open between readings, until the returned function is called. */
  retain(): () => void;
}
