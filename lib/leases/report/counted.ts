import { readCount } from '../../limit/index';
import { countPath } from '../ledger/counts';
import type { LeaseStatus, PoolStatus } from '../types';
import { usageByCount } from '../usage/by-count';

/**
 * Replaces the driver's usage figures with the counts of jobs' allocations, where those are better. `heldBackBytes` is
 * not changed.
 */
export function withCounts(status: PoolStatus): PoolStatus {
  const counted = (lease: LeaseStatus): LeaseStatus => {
    const count = readCount(countPath(lease.id, status.simulated));
    if (!count) return lease;
    const shown = lease.devices.map(({ id, usedBytes, estimated }) => ({
      index: status.devices.find(({ uuid }) => uuid === id)?.index,
      usedBytes,
      source: usedBytes === null ? null : estimated ? ('estimate' as const) : ('process' as const),
    }));
    const usage = usageByCount(shown, count);
    const devices = lease.devices.map((device, position) => {
      const { usedBytes, source } = usage[position] ?? {};
      return source === 'exact' ? { ...device, usedBytes: usedBytes ?? null, estimated: false } : device;
    });
    return { ...lease, devices };
  };
  return { ...status, leases: status.leases.map(counted) };
}
