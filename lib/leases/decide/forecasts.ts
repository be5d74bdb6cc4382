import type { Waiter } from '../model/entries';
import type { Decisions } from './admission';
import { askedFirst } from './eviction';
import type { HostState } from './state';

/** Time for two calls, and a slow reading. */
const LAPSE_MS = 5000;

/** The waiters whose pools have something to do: take a lease, ask others to leave, or give up. */
export function dueWaiters({ granted, waiting, refused }: Decisions): Waiter[] {
  const toAsk = waiting.filter(
    ({ waiter, reason }) =>
      'victims' in reason &&
      askedFirst(reason.victims ?? []).some(({ id }) => !waiter.asks.some(({ leaseId }) => leaseId === id)),
  );
  return [...granted, ...toAsk, ...refused].map(({ waiter }) => waiter);
}

/**
 * Since when this pool has found room for each of the other pools' waiters. One that does not take it sees the host
 * otherwise, from another container or by an older version's rules, and must not keep that room empty for ever.
 */
export class Forecasts {
  #sinceMs = new Map<string, number>();

  lapsed({ now }: HostState): Set<string> {
    return new Set([...this.#sinceMs].flatMap(([id, sinceMs]) => (now.clockMs - sinceMs >= LAPSE_MS ? id : [])));
  }

  note(others: Waiter[], { now }: HostState): void {
    this.#sinceMs = new Map(others.map(({ id }) => [id, this.#sinceMs.get(id) ?? now.clockMs]));
  }
}
