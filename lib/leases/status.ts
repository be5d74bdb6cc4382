import { pidNamespace } from '../probe/process-tree';
import { admit } from './admission';
import { type Claim, inQueueOrder } from './entries';
import type { Survey } from './survey';
import type { PoolStatus } from './types';
import { describeReason } from './wording';

function describeClaim({ id, label, user, pid, pidNamespace: namespace, vramBytes, resident, sinceMs }: Claim) {
  return { id, label, user, pid: namespace === pidNamespace() ? pid : null, vramBytes, resident, sinceMs };
}

/** A survey as users see it. */
export function statusOf({ snapshot, entries, units, accounts, nowMs }: Survey): PoolStatus {
  const leases = entries.leases
    .toSorted((a, b) => a.sinceMs - b.sinceMs)
    .map((lease) => ({
      ...describeClaim(lease),
      parentId: lease.parentId,
      devices: lease.holdings.map(({ device, bank }) => {
        const share = accounts.get(bank)?.shares.find((each) => each.lease === lease);
        const estimated = share !== undefined && !share.measured && share.usedBytes > 0;
        return {
          id: device,
          label: units.find(({ key }) => key === device)?.label ?? null,
          usedBytes: share?.measured || estimated ? share.usedBytes : null,
          estimated,
          heldBackBytes: share?.heldBackBytes ?? null,
        };
      }),
    }));

  const { granted, waiting } = admit(units, accounts, entries, nowMs);
  const queue = [
    ...granted.map(({ waiter }) => ({ waiter, reason: 'about to start' })),
    ...waiting.map(({ waiter, reason }) => ({ waiter, reason: describeReason(waiter, reason, units) })),
  ].sort((a, b) => inQueueOrder(a.waiter, b.waiter));

  return {
    ...snapshot,
    leases,
    waiting: queue.map(({ waiter, reason }, index) => {
      return { ...describeClaim(waiter), gpus: waiter.gpus, priority: waiter.priority, position: index + 1, reason };
    }),
  };
}
