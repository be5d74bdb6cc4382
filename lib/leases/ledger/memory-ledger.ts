import { stillCounting } from '../decide/leftovers';
import type { Entries, LeaseEntry, Leftover, Waiter } from '../model/entries';
import { type Now, readClock } from '../model/time';
import type { Ledger, Listener } from './ledger';

/** A ledger that no other process sees. */
export class MemoryLedger implements Ledger {
  readonly identity = this;
  awake = true;
  readonly #clock: () => Now;
  readonly #leases = new Map<string, LeaseEntry>();
  readonly #waiters = new Map<string, Waiter>();
  readonly #caches = new Map<string, Leftover>();
  readonly #listeners = new Set<Listener>();
  readonly #holders = new Set<() => void>();
  #leftovers: Leftover[] = [];

  constructor(clock = readClock) {
    this.#clock = clock;
  }

  read(): Entries {
    const leases = [...this.#leases.values()];
    const leftovers = stillCounting([...this.#leftovers, ...this.#caches.values()], leases, this.#clock());
    this.#leftovers = leftovers.filter(({ state }) => state !== 'cached');
    return { leases, waiters: [...this.#waiters.values()], leftovers };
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

  callHolder(): void {
    for (const listener of this.#holders) queueMicrotask(listener);
  }

  listenAsHolder(listener: () => void): () => void {
    this.#holders.add(listener);
    return () => this.#holders.delete(listener);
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
