// Pools share the work of watching for room. Those at the front of the queue poll the driver for everyone, and wake
// ("call") any pool whose request now fits.
import type { Decisions } from '../decide/admission';
import { dueWaiters } from '../decide/forecasts';
import { NEAR_RANK, type QueuePlace } from '../ledger/ledger';
import type { Claim } from '../model/entries';

const CALL_AGAIN_MS = 2000;

/** The best place that any of the pool's waiters has among the waiters for any one device. */
export function placeOf(poolId: string, waiting: Decisions['waiting']): QueuePlace {
  const lines = new Map<string, QueuePlace>();
  let best: QueuePlace | undefined;
  for (const { waiter } of waiting) {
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

/**
 * Wakes the pools that own some waiters or leases. For the same waiter or lease, it does so at most every
 * `CALL_AGAIN_MS`.
 */
export class Calls {
  readonly #call: (poolId: string) => void;
  #calledAt = new Map<string, number>();

  constructor(call: (poolId: string) => void) {
    this.#call = call;
  }

  /** `claims` must be all the waiters or leases whose pools need to act now. Any others are forgotten. */
  make(claims: Claim[]): void {
    const now = performance.now();
    const lastAt = (id: string) => {
      const at = this.#calledAt.get(id) ?? -Infinity;
      return now - at < CALL_AGAIN_MS ? at : undefined;
    };
    const pools = new Set(claims.flatMap(({ id, poolId }) => (lastAt(id) === undefined ? poolId : [])));
    this.#calledAt = new Map(claims.map(({ id }) => [id, lastAt(id) ?? now]));
    for (const poolId of pools) this.#call(poolId);
  }
}

/** The other pools' waiters that should be woken, because their pools need to act or their turn is near. */
export function waitersToCall(poolId: string, decisions: Decisions, grantedOurs: boolean): Claim[] {
  // A grant moves the queue up. Wake the new first waiter, and a waiter further back that should now start watching for
  // events.
  const moved = grantedOurs ? [0, NEAR_RANK / 2].flatMap((index) => decisions.waiting[index]?.waiter ?? []) : [];
  return [...dueWaiters(decisions), ...moved].filter((waiter) => waiter.poolId !== poolId);
}
