// Keeps the ledger told of how much this process may still have from the leases that it has released.
import type { ProcessId } from '../../process/index';
import { CacheBound, othersEstimates } from '../decide/cache-bound';
import type { HostState } from '../decide/state';
import { type Host, readHost } from '../host-state';
import { isInProcess, isSameProcess, type LeaseEntry, NOISE_BYTES } from '../model/entries';
import { wasOvertaken } from './newer-lease';

/** After a release: an allocator may give its memory back late, and each reading can only lower the figure. */
const CHECKS_AFTER_MS = [5, 10, 100, 1000, 4000];

/** Whether others have unlisted memory beside a lease. If they free some, only frequent readings see the lease grow. */
export function needsSampling({ holdings }: LeaseEntry, { accounts, observer }: HostState): boolean {
  return holdings.some(({ memoryId }) => {
    const usage = accounts.get(memoryId)?.usage;
    return usage !== undefined && [...othersEstimates(usage, observer).values()].some((bytes) => bytes > NOISE_BYTES);
  });
}

const byLedger = new WeakMap<object, ProcessCache>();

export class ProcessCache {
  readonly #bounds = new Map<string, CacheBound>();
  /** Memories with a release since the last reading. Every grant follows a reading, so later releases find no more beside them. */
  readonly #releasedOn = new Set<string>();
  #timer: NodeJS.Timeout | undefined;

  /** All pools of a process share one. */
  static of({ ledger }: Host): ProcessCache {
    const cache = byLedger.get(ledger.identity) ?? new ProcessCache();
    byLedger.set(ledger.identity, cache);
    return cache;
  }

  /** `others` are the leases that the process goes on holding. */
  add(host: Host, lease: LeaseEntry, others: () => LeaseEntry[], survivors: ProcessId[]): void {
    for (const holding of lease.holdings) {
      const { memoryId } = holding;
      const beside = (this.#releasedOn.has(memoryId) ? [] : others()).filter(
        (other) =>
          isInProcess(other) &&
          isSameProcess(other, lease) &&
          other.holdings.some((each) => each.memoryId === memoryId),
      );
      this.#releasedOn.add(memoryId);
      const bound = this.#boundOn(memoryId);
      bound.add(lease, holding, beside, survivors, host.observer.clock());
      host.ledger.setCache(memoryId, bound.leftover);
    }
  }

  learn({ ledger, observer }: Host, state: HostState): void {
    this.#releasedOn.clear();
    for (const [memoryId, account] of state.accounts) {
      const bound = this.#boundOn(memoryId);
      // The newer lease's memory would pass for another's, and the figure would fall short of it for good.
      if (bound.seesRise(account, observer) && wasOvertaken(state, [memoryId], ledger)) continue;
      if (!bound.learn(account, observer)) continue;
      ledger.setCache(memoryId, bound.leftover);
    }
  }

  /** Takes a few readings of its own. They keep no process alive. */
  checkSoon(host: Host, step = 0): void {
    clearTimeout(this.#timer);
    if (step === CHECKS_AFTER_MS.length || ![...this.#bounds.values()].some(({ leftover }) => leftover)) return;
    const timer = setTimeout(async () => {
      // Without a reading the figure stays as high as it is.
      await readHost(host, { waiters: false }).then(
        (state) => this.learn(host, state),
        () => {},
      );
      if (this.#timer === timer) this.checkSoon(host, step + 1);
    }, CHECKS_AFTER_MS[step]).unref();
    this.#timer = timer;
  }

  #boundOn(memoryId: string): CacheBound {
    const bound = this.#bounds.get(memoryId) ?? new CacheBound();
    this.#bounds.set(memoryId, bound);
    return bound;
  }
}
