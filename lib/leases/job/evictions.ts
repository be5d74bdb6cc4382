// The holder's side of an eviction. Another process can only ask, through the ledger. It is always the holder itself
// that frees the memory or stops the job.
import { messageOf, type Warning } from '../../errors';
import { askerOf } from '../decide/eviction';
import type { Ledger } from '../ledger/ledger';
import type { Waiter } from '../model/entries';

interface EvictionCallbacks {
  /** Is called once for each demand to leave, when the lease is idle or is a preemptible job. */
  onEvict(): unknown;
  /** Is called repeatedly while the lease is asked to leave but is still busy. */
  onWanted?(): unknown;
  warn(warning: Warning): void;
}

/** Listens for demands that a pool's evictable leases leave, and calls their callbacks. */
export class Evictions {
  readonly #ledger: Ledger;
  readonly #leases = new Map<string, EvictionCallbacks & { answered?: string; isWanted?: boolean }>();
  #stopListening: (() => void) | undefined;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  add(leaseId: string, answers: EvictionCallbacks): void {
    this.#leases.set(leaseId, { ...answers });
    this.#stopListening ??= this.#ledger.listenAsHolder(() => this.#answer());
  }

  delete(leaseId: string): void {
    if (!this.#leases.delete(leaseId) || this.#leases.size > 0) return;
    this.#stopListening?.();
    this.#stopListening = undefined;
  }

  isWanted(leaseId: string): boolean {
    return this.#leases.get(leaseId)?.isWanted === true;
  }

  /**
   * A lease that was asked to leave while it was busy is evicted as soon as it is idle, without waiting to be asked
   * again.
   */
  onIdle(leaseId: string): void {
    if (this.isWanted(leaseId)) queueMicrotask(() => this.#answer());
  }

  #answer(): void {
    const waiters = this.#waiters();
    for (const [id, holder] of [...this.#leases]) {
      const lease = this.#ledger.lease(id);
      const asked = lease && askerOf(lease, waiters);
      holder.isWanted = asked !== undefined;
      if (!lease || !asked) continue;
      const isBusy = lease.idleSince === null && lease.eviction?.when !== 'outranked';
      const occasion = JSON.stringify([asked.waiter.id, asked.ask.since, lease.idleSince]);
      if (!isBusy && holder.answered === occasion) continue;
      if (!isBusy) holder.answered = occasion;
      void this.#call(isBusy ? holder.onWanted : holder.onEvict, holder.warn);
    }
  }

  #waiters(): Waiter[] {
    try {
      return this.#ledger.read().waiters;
    } catch {
      return []; // The waiter will wake us again.
    }
  }

  async #call(answer: (() => unknown) | undefined, warn: EvictionCallbacks['warn']): Promise<void> {
    try {
      await answer?.();
    } catch (error) {
      warn({
        code: 'EVICTION_FAILED',
        message: `onEvict failed, so its lease keeps its memory: ${messageOf(error)}`,
      });
    }
  }
}
