// How pools share the work of watching: the front of the queue looks for all, and calls on the others.
import type { Decisions } from '../decide/admission';
import { type Ledger, NEAR_RANK, type QueuePlace } from '../ledger/ledger';

const CALL_AGAIN_MS = 2000;

/** The best place that one of the pool's waiters has, in the line for any one device. */
export function placeOf(poolId: string, waiting: Decisions['waiting']): QueuePlace {
  const lines = new Map<string, QueuePlace>();
  let best: QueuePlace | undefined;
  for (const { waiter } of waiting) {
    // vramkit 0.1 does not look for others in the way that is relied on here.
    if (waiter.since.clockMs === null) continue;
    for (const device of waiter.devices) {
      const key = `${waiter.parentId} ${device}`;
      const place = lines.get(key) ?? { rank: 1, behindPoolId: null };
      if (waiter.poolId !== poolId) lines.set(key, { rank: place.rank + 1, behindPoolId: waiter.poolId });
      else if (place.rank < (best?.rank ?? Infinity)) best = place;
    }
    if (best?.rank === 1) break;
  }
  return best ?? { rank: 1, behindPoolId: null };
}

/** Returns the function that calls on the pools for which a round has found room, or whose turn is coming. */
export function caller(ledger: Ledger, poolId: string): (decisions: Decisions, grantedOurs: boolean) => void {
  let calledAt = new Map<string, number>();
  return ({ granted, waiting }, grantedOurs) => {
    // After a grant another is first, and one further back should begin to listen closely.
    const moved = grantedOurs ? [waiting[0], waiting[NEAR_RANK / 2]] : [];
    const due = [...granted, ...moved].flatMap((each) => (each && each.waiter.poolId !== poolId ? each.waiter : []));
    const now = performance.now();
    const isCalled = (id: string) => now - (calledAt.get(id) ?? -Infinity) < CALL_AGAIN_MS;
    for (const pool of new Set(due.flatMap((waiter) => (isCalled(waiter.id) ? [] : waiter.poolId))))
      ledger.callOn(pool);
    calledAt = new Map(due.map(({ id }) => [id, isCalled(id) ? (calledAt.get(id) as number) : now]));
  };
}
