// How pools share the work of watching: the front of the queue looks for all, and calls on the others.
import type { Decisions } from '../decide/admission';
import { dueWaiters } from '../decide/forecasts';
import { NEAR_RANK, type QueuePlace } from '../ledger/ledger';
import type { Claim } from '../model/entries';

const CALL_AGAIN_MS = 2000;

/** The best place that one of the pool's waiters has, in the line for any one device. */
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

/** Calls the pools of some claims, and those of the same claims again only after a while. */
export class Calls {
  readonly #call: (poolId: string) => void;
  #calledAt = new Map<string, number>();

  constructor(call: (poolId: string) => void) {
    this.#call = call;
  }

  /** `claims` are all that are due now. */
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

/** The other pools' waiters for which a round has found something to do, or whose turn is coming. */
export function waitersToCall(poolId: string, decisions: Decisions, grantedOurs: boolean): Claim[] {
  // After a grant another is first, and one further back should begin to listen closely.
  const moved = grantedOurs ? [0, NEAR_RANK / 2].flatMap((index) => decisions.waiting[index]?.waiter ?? []) : [];
  return [...dueWaiters(decisions), ...moved].filter((waiter) => waiter.poolId !== poolId);
}
