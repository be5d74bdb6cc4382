// What the system can add to the driver's list of processes. The result is plain data.
import type { GpuProcess } from '../../probe/types';
import { isHostNamespace, lineage, type ProcessId, type ProcessTable } from '../../process/index';
import type { LeaseEntry, Requester } from '../model/entries';

/** Every process of a job inherits its lease's id under this name. */
export const LEASE_VARIABLE = 'VRAMKIT_LEASE';

export interface Ancestor extends ProcessId {
  /** What it is called in its own PID namespace. Looked up only beside a lease from another. */
  inner: Requester | null;
}

export interface ListedProcess extends GpuProcess {
  /** False where the driver's pid means nothing here, as a host's pid does in a container. */
  visible: boolean;
  /** Itself, and then its ancestors. */
  ancestry: Ancestor[];
  /** The lease that its environment names. Looked up only for one that has left every job's tree. */
  leaseId: string | null;
}

export function describeProcesses(
  processes: GpuProcess[],
  leases: LeaseEntry[],
  pidNamespace: string,
  table: ProcessTable,
): ListedProcess[] {
  const withJobs = leases.filter(({ attached }) => attached.length > 0);
  const anyElsewhere = leases.some((lease) => lease.pidNamespace !== pidNamespace);
  const rootPids = new Set(withJobs.flatMap(({ attached }) => attached.map(({ pid }) => pid)));
  const anyNested = leases.some(({ parentId }) => parentId !== null);

  return processes.map((listed) => {
    const ancestry = lineage(listed.pid, table).map(({ pid, startTicks }) => {
      return { pid, startTicks, inner: anyElsewhere ? table.inner(pid) : null };
    });
    const isPlaced = leases.length === 0 || (!anyNested && ancestry.some(({ pid }) => rootPids.has(pid)));
    return {
      ...listed,
      // A process that the driver could name exists, even where /proc hides it.
      visible: ancestry.length > 0 || (listed.name !== null && isHostNamespace(pidNamespace)),
      ancestry,
      leaseId: isPlaced || ancestry.length === 0 ? null : table.variable(listed.pid, LEASE_VARIABLE),
    };
  });
}
