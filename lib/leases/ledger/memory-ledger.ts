import { type Entries, type LeaseEntry, type Leftover, RETURN_MS, type Waiter } from '../model/entries';
import { msSince, type Now, readClock } from '../model/time';
import type { Ledger, Listener } from './ledger';

/** Whether a leftover that nobody keeps up to date still says anything. */
export function stillCounts({ state, memoryId, endedAt }: Leftover, leases: LeaseEntry[], now: Now): boolean {
  if (Math.abs(msSince(endedAt, now)) < RETURN_MS) return true;
  const lacksIt = ({ since, holdings }: LeaseEntry) =>
    msSince(endedAt, since) < RETURN_MS && holdings.some((holding) => holding.memoryId === memoryId);
  return state === 'abandoned' && leases.some(lacksIt);
}

/** A ledger that no other process sees. */
export class MemoryLedger implements Ledger {
  readonly identity = this;
  awake = true;
  readonly #clock: () => Now;
  readonly #leases = new Map<string, LeaseEntry>();
  readonly #waiters = new Map<string, Waiter>();
  readonly #caches = new Map<string, Leftover>();
  readonly #listeners = new Set<Listener>();
  #leftovers: Leftover[] = [];

  constructor(clock = readClock) {
    this.#clock = clock;
  }

  read(): Entries {
    const leases = [...this.#leases.values()];
    const now = this.#clock();
    this.#leftovers = this.#leftovers.filter((leftover) => stillCounts(leftover, leases, now));
    return { leases, waiters: [...this.#waiters.values()], leftovers: [...this.#leftovers, ...this.#caches.values()] };
  }

  async lock(): Promise<() => void> {
    return () => {};
  }

  putWaiter(waiter: Waiter): void {
    this.#waiters.set(waiter.id, waiter);
  }

  removeWaiter(id: string): void {
    this.#waiters.delete(id);
  }

  lease(id: string): LeaseEntry | undefined {
    return this.#leases.get(id);
  }

  putLease(lease: LeaseEntry): void {
    this.#leases.set(lease.id, lease);
  }

  removeLease(id: string): void {
    this.#leases.delete(id);
  }

  lockFd(): undefined {}

  addLeftover(leftover: Leftover): void {
    this.#leftovers.push(leftover);
  }

  setCache(memoryId: string, cache: Leftover | undefined): void {
    if (cache) this.#caches.set(memoryId, cache);
    else this.#caches.delete(memoryId);
  }

  announce(): void {
    for (const listener of this.#listeners) listener(true);
  }

  callOn(): void {
    this.announce();
  }

  listen(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  follow(): boolean {
    return false;
  }

  retain(): () => void {
    return () => {};
  }
}
