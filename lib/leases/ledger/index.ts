// The ledger as one pool uses it: its own entries from memory, and with host scope everyone else's from the folder.
import { messageOf, VramkitError, type Warning } from '../../errors';
import type { Probe } from '../../probe/types';
import { printable } from '../../text/printable';
import {
  type Entries,
  isInProcess,
  type LeaseEntry,
  RETURN_MS,
  type Returning,
  returningFrom,
  type Waiter,
} from '../entries';
import type { Listener } from './events';
import { Folder, ledgerPath } from './folder';
import { amended, type LeaseLine } from './format';

const UPKEEP_MS = 200;

class Memory {
  readonly leases = new Map<string, LeaseEntry>();
  readonly waiters = new Map<string, Waiter>();
  readonly listeners = new Set<Listener>();
  returning: Returning[] = [];
}

/** Pools that keep to their process still share what they read through the same probe. */
const memoryByProbe = new WeakMap<Probe, Memory>();

export interface LedgerSettings {
  scope: 'auto' | 'host' | 'process';
  simulated: boolean;
  probe: Probe;
  poolId: string;
  warn(warning: Warning): void;
  /** It will add no entries. */
  readOnly?: boolean;
}

export class Ledger {
  /** Whether waiters show that they are awake. One whose probe fails could not take its turn, so it gives it up. */
  awake = true;
  readonly #settings: LedgerSettings;
  readonly #memory: Memory;
  readonly #folder: Folder | undefined;
  #upkeep: NodeJS.Timeout | undefined;
  #listener: Listener | undefined;
  #watcher: { close(): void } | undefined;
  #warned = false;

  constructor(settings: LedgerSettings) {
    const { scope, simulated, probe, poolId, warn, readOnly } = settings;
    this.#settings = settings;
    const open = () => {
      const folder = new Folder(simulated, poolId, warn);
      if (!readOnly) folder.tryWriting();
      return folder;
    };
    this.#folder = scope === 'process' ? undefined : this.#guarded(open);
    this.#memory = (this.#folder ? undefined : memoryByProbe.get(probe)) ?? new Memory();
    if (!this.#folder) memoryByProbe.set(probe, this.#memory);
  }

  read(): Entries {
    const memory = this.#memory;
    const others = this.#guarded(() => this.#folder?.read());
    memory.returning = memory.returning.filter(({ sinceMs }) => Math.abs(Date.now() - sinceMs) < RETURN_MS);
    return {
      leases: [...memory.leases.values(), ...(others?.leases ?? [])],
      waiters: [...memory.waiters.values(), ...(others?.waiters ?? [])],
      returning: others?.returning ?? memory.returning,
    };
  }

  /** Resolves with the function that ends the turn. */
  async takeTurn(): Promise<(() => void) | undefined> {
    return this.#folder?.turn.take();
  }

  enqueue(waiter: Waiter): void {
    const { waiters } = this.#memory;
    waiters.set(waiter.id, waiter);
    this.#keepUp();
    this.#guarded(() => this.#folder?.changeQueue({ wait: waiter }, waiters));
  }

  dequeue(id: string): void {
    const { waiters } = this.#memory;
    waiters.delete(id);
    this.#warning(() => this.#folder?.changeQueue({ leave: id }, waiters));
  }

  addLease(lease: LeaseEntry): void {
    this.#guarded(() => this.#folder?.addLease(lease));
    this.#memory.leases.set(lease.id, lease);
    this.#keepUp();
  }

  lease(id: string): LeaseEntry | undefined {
    return this.#memory.leases.get(id);
  }

  /** If it cannot be written, others only hold back more than they need to. */
  amendLease(id: string, line: LeaseLine): void {
    const lease = this.lease(id);
    if (!lease) return;
    this.#memory.leases.set(id, amended(lease, line));
    this.#warning(() => this.#folder?.amendLease(id, line));
  }

  /** `used` is false for a grant that is taken back before anyone heard of it. */
  removeLease(id: string, used: boolean): void {
    const lease = this.lease(id);
    if (!lease) return;
    // Memory is slow to return only from a process that has ended.
    const returning = used && !isInProcess(lease) ? returningFrom(lease, Date.now()) : [];
    this.#memory.leases.delete(id);
    this.#memory.returning.push(...returning);
    this.#warning(() => this.#folder?.removeLease(id, returning));
  }

  /** A descriptor that keeps the lease alive in whoever inherits it. */
  lockFd(id: string): number | undefined {
    return this.#folder?.lockFd(id);
  }

  /** Tells every waiter, here and in other processes, to look again. */
  announce(): void {
    this.#folder?.wakeOthers();
    for (const listener of this.#memory.listeners) listener(true);
  }

  /** Tells another pool that its turn has come. */
  callOn(poolId: string): void {
    if (poolId !== this.#settings.poolId) this.#folder?.wakeOthers(poolId);
  }

  /** Calls `listener` whenever there may be more room, until the returned function is called. */
  listen(listener: Listener): () => void {
    this.#listener = listener;
    this.#memory.listeners.add(listener);
    return () => {
      this.#watcher?.close();
      this.#watcher = undefined;
      this.#listener = undefined;
      this.#memory.listeners.delete(listener);
      this.rest();
    };
  }

  /**
   * Lets the listener hear other processes at once. Watches are scarce, so this is left until someone has to wait.
   * True if the watch is new, and so may have missed something.
   */
  watchOthers(): boolean {
    if (this.#watcher || !this.#listener) return false;
    this.#watcher = this.#folder?.watch(this.#listener);
    return this.#watcher !== undefined;
  }

  /** Closes other pools' files, unless a waiter still needs them. */
  rest(): void {
    if (!this.#listener) this.#folder?.reader.rest();
  }

  #keepUp(): void {
    const folder = this.#folder;
    if (!folder || this.#upkeep) return;
    const { leases, waiters } = this.#memory;
    const tend = () => {
      if (leases.size + waiters.size === 0) {
        clearInterval(this.#upkeep);
        this.#upkeep = undefined;
      }
      folder.repair(leases, waiters);
      if (this.awake) folder.heartbeat();
      if (this.#listener && folder.reader.anyLeaseEnded()) this.#listener(false);
    };
    this.#upkeep = setInterval(() => this.#warning(tend), UPKEEP_MS).unref();
  }

  /** With host scope a failure is an error. With `auto` it is a warning. */
  #guarded<T>(act: () => T): T | undefined {
    if (this.#settings.scope !== 'host') return this.#warning(act);
    try {
      return act();
    } catch (cause) {
      const remedy =
        "Set VRAMKIT_STATE_DIR to a folder that all jobs can write to, or use --scope process (scope: 'process'), which only waits for free memory.";
      throw new VramkitError('LEDGER_UNAVAILABLE', `${this.#describe(cause)}. ${remedy}`, { cause });
    }
  }

  #warning<T>(act: () => T): T | undefined {
    try {
      return act();
    } catch (cause) {
      const message = `${this.#describe(cause)}. While that lasts, other processes may not see this one's leases.`;
      if (!this.#warned) this.#settings.warn({ code: 'LEDGER_UNAVAILABLE', message });
      this.#warned = true;
      return undefined;
    }
  }

  #describe(cause: unknown): string {
    const why = messageOf(cause).replace(/\.$/, '');
    return printable(`the lease ledger in ${ledgerPath(this.#settings.simulated)} cannot be used: ${why}`);
  }
}
