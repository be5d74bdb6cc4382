// Changes the size of a lease that is held.
import { VramkitError } from '../../errors';
import { readHost } from '../host-state';
import { ceilingOf, sum } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { growthWaiter, resizedLease, sizeFields } from '../queue/claims';
import type { HeldLease, LeaseContext } from './lease';
import { usageIn } from './usage-record';

export interface ResizeOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
}

const TO_DO = 'resize it';

export async function resize(
  held: HeldLease,
  bytes: number,
  options: ResizeOptions,
  context: LeaseContext,
): Promise<void> {
  options.signal?.throwIfAborted();
  const entry = held.entryTo(TO_DO);
  const { reservation } = entry;
  if (reservation.kind === 'sized' && bytes === reservation.bytes) return;
  if (bytes > reservedBytes(reservation)) await grow(held, bytes, options, context);
  // One that had no size may be using more than the size that it has just got.
  if (bytes <= ceilingOf(entry)) await shrink(held, bytes, ceilingOf(entry), options, context);
}

function grow(
  held: HeldLease,
  bytes: number,
  { timeoutMs, signal }: ResizeOptions,
  context: LeaseContext,
): Promise<void> {
  const { settings, observer, scheduler } = context;
  const waiter = growthWaiter(held.grant.waiter, held.entryTo(TO_DO), bytes, settings, observer.clock());
  const released = new VramkitError('LEASE_RELEASED', 'the lease was released while it waited to grow.');
  held.onRelease = () => scheduler.refuse(waiter.id, released);
  return new Promise((resolve, refuse) => {
    const grant = () => {
      held.limit?.setBytes(bytes);
      resolve();
    };
    scheduler.submit({ waiter, timeoutMs: timeoutMs ?? settings.acquireTimeoutMs ?? Infinity, signal, grant, refuse });
  });
}

async function shrink(
  held: HeldLease,
  bytes: number,
  mostBytes: number,
  { signal }: ResizeOptions,
  context: LeaseContext,
) {
  const { ledger, settings } = context;
  const state = await readHost(context, { waiters: false, signal });
  const entry = held.entryTo(TO_DO);
  // The limit first, so that nothing more can be allocated after the count has been read.
  const count = held.limit?.setBytes(bytes);
  const nested = state.entries.leases.filter(({ parentId }) => parentId === entry.id);
  const lent = entry.holdings.map(({ deviceId }) =>
    sum(nested, (child) =>
      child.holdings.some((each) => each.deviceId === deviceId) ? reservedBytes(child.reservation) : 0,
    ),
  );
  const charged = count?.cards.map(({ chargedBytes }) => chargedBytes) ?? [];
  const inUse = Math.max(usageIn(state, entry).usedBytes ?? 0, ...charged, ...lent);
  const size = Math.min(mostBytes, Math.max(bytes, inUse));
  held.limit?.setBytes(size);
  ledger.putLease(resizedLease(entry, size, sizeFields(size, settings).workersPerDevice));
  ledger.announce();
}
