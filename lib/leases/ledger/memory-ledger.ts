import type { Entries, Floor, LeaseEntry, Leftover, Waiter } from '../model/entries';
import { isExpired, isIncludedIn } from '../model/leftovers';
import { type Moment, readClock } from '../model/time';
import type { Ledger, Listener } from './ledger';

/** A ledger in memory, which no other process sees. */
export class MemoryLedger implements Ledger {
  awake = true;
  readonly #clock: () => Moment;
  readonly #leases = new Map<string, LeaseEntry>();
  readonly #waiters = new Map<string, Waiter>();
  readonly #floors = new Map<string, Floor>();
  readonly #listeners = new Set<Listener>();
  readonly #holders = new Set<() => void>();
  #leftovers: Leftover[] = [];

  constructor(clock = readClock) {
    this.#clock = clock;
  }

  read(): Entries {
    const readAtMs = this.#clock().clockMs;
    this.#leftovers = this.#leftovers.filter((each) => !isExpired(each, this.#floors.get(each.memoryId), readAtMs));
    return {
      leases: [...this.#leases.values()],
      waiters: [...this.#waiters.values()],
      leftovers: [...this.#leftovers],
      floors: [...this.#floors.values()],
      readAtMs,
    };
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

  putFloor(floor: Floor): void {
    if (floor.atMs < (this.#floors.get(floor.memoryId)?.atMs ?? 0)) return;
    this.#floors.set(floor.memoryId, floor);
    this.#leftovers = this.#leftovers.filter((leftover) => !isIncludedIn(leftover, floor));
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
