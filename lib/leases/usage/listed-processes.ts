// Adds what the operating system knows, such as each process's ancestors, to the driver's list of GPU processes.
import type { GpuProcess } from '../../probe/types';
import { isHostNamespace, lineage, type ProcessId, type ProcessTable } from '../../process/index';
import type { LeaseEntry, Requester } from '../model/entries';

/** The environment variable in which every process of a job inherits its lease's id. */
export const LEASE_VARIABLE = 'VRAMKIT_LEASE';

export interface Ancestor extends ProcessId {
  /** The process's pid in its own PID namespace. It is looked up only if some lease is from another namespace. */
  inner: Requester | null;
}

export interface ListedProcess extends GpuProcess {
  /** False if the pid from the driver names no process here, as when a driver lists the host's pids in a container. */
  visible: boolean;
  /** The process itself, and then its ancestors, nearest first. */
  ancestry: Ancestor[];
  /**
   * The lease that the process's environment names. It is looked up only if the ancestors do not settle which lease it
   * has.
   */
  leaseId: string | null;
}

/** Whether a listed process is one of `roots` or a descendant. The pids of `roots` must be from our own namespace. */
export const isUnder = ({ ancestry }: ListedProcess, roots: ProcessId[]) =>
  ancestry.some((member) =>
    roots.some(({ pid, startTicks }) => pid === member.pid && startTicks === member.startTicks),
  );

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
      // If the driver found the process's name, the process exists, even where /proc hides it from us.
      visible: ancestry.length > 0 || (listed.name !== null && isHostNamespace(pidNamespace)),
      ancestry,
      leaseId: isPlaced || ancestry.length === 0 ? null : table.variable(listed.pid, LEASE_VARIABLE),
    };
  });
}
