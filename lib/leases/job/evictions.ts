// A holder's side of evictions. The ledger only asks: what is freed or ended, the holder frees or ends itself.
import { messageOf, type Warning } from '../../errors';
import { askerOf } from '../decide/eviction';
import type { Ledger } from '../ledger/ledger';
import type { Waiter } from '../model/entries';

interface Answers {
  /** Called once for each time that it is asked, if it is idle or outranked. */
  onEvict(): unknown;
  /** Called again and again while it is asked and busy. */
  onWanted?(): unknown;
  warn(warning: Warning): void;
}

/** Listens for a pool's evictable leases. */
export class Evictions {
  readonly #ledger: Ledger;
  readonly #leases = new Map<string, Answers & { answered?: string; isWanted?: boolean }>();
  #stopListening: (() => void) | undefined;

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  add(leaseId: string, answers: Answers): void {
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

  /** One that was asked while it was busy need not wait for the next call. */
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
      return []; // the waiter calls again
    }
  }

  async #call(answer: (() => unknown) | undefined, warn: Answers['warn']): Promise<void> {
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
