import type { Waiter } from '../model/entries';
import type { Decisions } from './admission';
import { askedFirst } from './eviction';
import type { HostState } from './state';

/** How long we keep room for another pool's request. It is enough to wake that pool twice, and for a slow reading. */
const LAPSE_MS = 5000;

/** The waiters whose pools need to act: to take a lease, to ask other leases to leave, or to reject the request. */
export function dueWaiters({ granted, waiting, refused }: Decisions): Waiter[] {
  const toAsk = waiting.filter(
    ({ waiter, reason }) =>
      'victims' in reason &&
      askedFirst(reason.victims ?? []).some(({ id }) => !waiter.asks.some(({ leaseId }) => leaseId === id)),
  );
  return [...granted, ...toAsk, ...refused].map(({ waiter }) => waiter);
}

/**
 * Remembers since when this pool has found room for each request of another pool. If that pool does not take the room,
 * it must see the host differently, for instance from another container. After `LAPSE_MS` we stop keeping the room for
 * it, or the room would stay empty for ever.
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
