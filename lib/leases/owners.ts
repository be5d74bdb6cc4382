// Ties the processes that the driver lists to leases, by walking up from each to the nearest one that the ledger names.
import { inChildPidNamespace, innerIdentity, inspector, lineage, pidNamespace } from '../probe/process-tree';
import type { GpuProcess } from '../probe/types';
import { isInProcess, type LeaseEntry, outermost } from './entries';

export interface Owner {
  /** False where the driver's pid means nothing here, as a host's pid does in a container. */
  visible: boolean;
  /** The outermost leases that its tree is attached to. */
  attachedTo: string[];
  /** Else the nearest process above it that holds leases for itself. */
  holderPid: number | null;
  /** It would count for a lease that this process took for itself. */
  ours: boolean;
}

export function findOwners(processes: GpuProcess[], leases: LeaseEntry[]): Map<number, Owner> {
  const here = pidNamespace();
  const tops = outermost(leases);
  const inspect = inspector();
  const roots = leases.flatMap((lease) =>
    lease.attached.map((root) => ({ ...root, namespace: lease.pidNamespace, id: tops.get(lease.id)?.id ?? lease.id })),
  );
  const anyElsewhere = roots.some(({ namespace }) => namespace !== here);
  const holders = new Set(
    leases
      .filter((lease) => tops.get(lease.id) === lease && isInProcess(lease) && lease.pidNamespace === here)
      .map(({ pid }) => pid),
  );

  function ownerOf({ pid, name }: GpuProcess): Owner {
    const line = lineage(pid, inspect);
    // A process that the driver could name exists, even where /proc hides it.
    const visible = line.length > 0 || (name !== null && !inChildPidNamespace());
    let ours = false;
    for (const member of line) {
      // A container's pid is matched only as the kernel translates it.
      const inner = anyElsewhere ? innerIdentity(member.pid) : null;
      const attachedTo = roots
        .filter(
          (root) =>
            root.pid === (root.namespace === here ? member.pid : root.namespace === inner?.namespace && inner.pid),
        )
        .filter((root) => root.startTicks === member.startTicks)
        .map(({ id }) => id);
      if (attachedTo.length > 0) return { visible, attachedTo, holderPid: null, ours };
      ours ||= member.pid === process.pid;
      if (holders.has(member.pid)) return { visible, attachedTo, holderPid: member.pid, ours };
    }
    return { visible, attachedTo: [], holderPid: null, ours };
  }

  return new Map(processes.map((listed) => [listed.pid, ownerOf(listed)]));
}
