// The waiting side of an eviction: works out which leases a pool's waiters should ask to give up their memory. The
// scheduler writes that into the ledger, and wakes those leases' holders.
import type { Decisions } from '../decide/admission';
import { askedFirst, nextAsks } from '../decide/eviction';
import type { HostState } from '../decide/state';
import type { LeaseEntry, Waiter } from '../model/entries';

interface AskUpdate {
  /** The waiters whose `asks` have changed. */
  changed: Waiter[];
  /** All the leases that these waiters are asking to leave. */
  asked: LeaseEntry[];
}

export function updateAsks(
  waiting: Decisions['waiting'],
  mayAsk: (waiter: Waiter) => boolean,
  state: HostState,
): AskUpdate {
  const update: AskUpdate = { changed: [], asked: [] };
  for (const { waiter, reason } of waiting) {
    const victims = ('victims' in reason && reason.victims) || [];
    if (victims.length + waiter.asks.length === 0 || !mayAsk(waiter)) continue;
    const asks = nextAsks(waiter, victims, state);
    if (asks !== waiter.asks) update.changed.push({ ...waiter, asks });
    update.asked.push(...askedFirst(victims));
  }
  return update;
}
