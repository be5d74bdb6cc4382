import { admit } from '../decide/admission';
import { askerOf } from '../decide/eviction';
import { describeReason } from '../decide/reasons';
import { type HostState, shareOf } from '../decide/state';
import { askedSize, type Claim, inQueueOrder } from '../model/entries';
import { oldestFirst } from '../model/nesting';
import { reservedBytes } from '../model/reservation';
import { dateOf } from '../model/time';
import type { PoolStatus } from '../types';

/** Turns the internal state into the result of `pool.status()`. */
export function statusOf(state: HostState): PoolStatus {
  const { snapshot, entries, devices, nesting, observer } = state;
  const describeClaim = ({ id, jobId, label, user, pid, pidNamespace, reservation, resident, since }: Claim) => ({
    id,
    jobId,
    label,
    user,
    pid: pidNamespace === observer.pidNamespace ? pid : null,
    vramBytes: reservedBytes(reservation),
    resident,
    sinceMs: dateOf(since, state.now),
  });

  const leases = entries.leases.toSorted(oldestFirst).map((lease) => ({
    ...describeClaim(lease),
    vramBytes: askedSize(lease),
    grownToBytes: lease.askedBytes === null ? null : reservedBytes(lease.reservation),
    parentId: nesting.parentOf(lease)?.id ?? lease.parentId,
    attachedPids: lease.pidNamespace === observer.pidNamespace ? lease.attached.map(({ pid }) => pid) : [],
    leftBehind: lease.leftBehind,
    suspended: lease.holder === 'suspended',
    idle: lease.idleSince !== null,
    evictable: lease.eviction !== null,
    askedToLeaveFor: askerOf(lease, entries.waiters)?.waiter.id ?? null,
    devices: lease.holdings.map(({ deviceId, memoryId }) => {
      const share = shareOf(state, lease.id, memoryId);
      return {
        id: deviceId,
        label: devices.find(({ id }) => id === deviceId)?.label ?? null,
        usedBytes: share?.source ? share.usedBytes : null,
        estimated: share?.source === 'estimate',
        heldBackBytes: share && !share.isNested ? share.heldBackBytes : null,
      };
    }),
  }));

  const { granted, waiting } = admit(state);
  const reasons = new Map([
    ...granted.map(({ waiter }) => [waiter, 'about to start'] as const),
    ...waiting.map(({ waiter, reason }) => [waiter, describeReason(waiter, reason, state)] as const),
  ]);
  const queue = inQueueOrder(entries.waiters).filter((waiter) => reasons.has(waiter));

  return {
    ...snapshot,
    leases,
    waiting: queue.map((waiter, index) => {
      const { gpus, devices, priority } = waiter;
      return {
        ...describeClaim(waiter),
        gpus,
        devices: [...devices],
        priority,
        position: index + 1,
        reason: reasons.get(waiter) ?? '',
      };
    }),
  };
}
