// The first part of the sum: which leases' usage can be measured, and what they use. The leases that cannot be measured
// are called the group, and GPU processes without a lease are called outsiders. Pure.
import { isFromCounter } from '../../probe/counter-trust';
import type { ProcessId } from '../../process/index';
import {
  holdingOn,
  isInProcess,
  isSameProcess,
  type LeaseEntry,
  NOISE_BYTES,
  type Requester,
  sum,
} from '../model/entries';
import type { Nesting } from '../model/nesting';
import type { Ancestor, ListedProcess } from '../usage/listed-processes';

/** One device's memory, as one process (the `observer`) sees it in one reading. */
export interface MemoryView {
  memoryId: string;
  /** All the memory in use on the card, not counting what the driver reserves for itself. */
  usedBytes: number;
  processes: ListedProcess[];
  nesting: Nesting;
  observer: Requester;
}

/**
 * Leases that share a process, so that there is only one usage figure for them all. Most bundles have a single lease.
 */
export interface Bundle {
  /** Oldest first. */
  leases: LeaseEntry[];
  usedBytes: number;
  /**
   * Where `usedBytes` comes from: the driver, Windows' counters, or the holder's report. Null if it is not measured.
   */
  source: 'driver' | 'counter' | 'report' | null;
}

export interface Measurement {
  bundles: Bundle[];
  /** The leases whose usage cannot be measured. */
  group: LeaseEntry[];
  /** The listed processes that have memory under no lease. `usedBytes` is only that part of a process's memory. */
  outsiders: (ListedProcess & { usedBytes: number })[];
  /** False while an external lease is in the group. Any outsider may then be that lease's, so none counts as listed. */
  listsOutsiders: boolean;
  /**
   * What the observer and its children have, not counting the jobs that it started. Null if the driver gives no size.
   */
  observerBytes: number | null;
}

/**
 * Whether `member` is the process that a ledger entry names. If the entry is from another PID namespace, we compare
 * with the pid that the kernel says `member` has in that namespace.
 */
function isNamed(member: Ancestor, { pid, pidNamespace }: Requester, here: string): boolean {
  const name = pidNamespace === here ? member : member.inner?.pidNamespace === pidNamespace && member.inner;
  return name ? name.pid === pid : false;
}

/** Whether a listed process is one of `roots` or a descendant. The pids of `roots` must be from our own namespace. */
export const isUnder = ({ ancestry }: ListedProcess, roots: ProcessId[]) =>
  ancestry.some((member) =>
    roots.some(({ pid, startTicks }) => pid === member.pid && startTicks === member.startTicks),
  );

/**
 * Returns a function that finds the leases of a GPU process, by walking up its ancestors to the first that a lease
 * names.
 */
function ownersAmong(leases: LeaseEntry[], { nesting, observer }: MemoryView) {
  const here = observer.pidNamespace;
  const inProcess = leases.filter(isInProcess);
  const families = leases.flatMap((lease) => nesting.familyOf(lease).map((member) => ({ lease, member })));
  const roots = families.flatMap(({ lease, member: { attached, pidNamespace } }) =>
    attached.map(({ pid, startTicks }) => ({ lease, pid, startTicks, pidNamespace })),
  );

  /** `isOwn` is true if the walk passed through the observer, so the process is the observer's own and not a job's. */
  return ({ ancestry, leaseId }: ListedProcess): { owners: LeaseEntry[]; isOwn: boolean } => {
    const inherited = families.find(({ member }) => member.id === leaseId)?.lease;
    let isOwn = false;
    for (const member of ancestry) {
      const jobs = roots.filter((root) => root.startTicks === member.startTicks && isNamed(member, root, here));
      if (jobs.length > 0) return { owners: jobs.map(({ lease }) => lease), isOwn };
      isOwn ||= member.pid === observer.pid;
      const held = inProcess.filter((lease) => isNamed(member, lease, here));
      if (held.length === 0) continue;
      if (inherited && !isInProcess(inherited)) break;
      return { owners: held, isOwn };
    }
    return inherited ? { owners: [inherited], isOwn: false } : { owners: [], isOwn };
  };
}

/**
 * The usage that holders have reported. A report counts only while its holder is running and the card's total is
 * unchanged.
 */
function reportedBundles(leases: LeaseEntry[], { memoryId, usedBytes }: MemoryView): Bundle[] {
  return leases.flatMap((lease) => {
    const report = holdingOn(lease, memoryId)?.report;
    if (!report || lease.holder !== 'awake' || Math.abs(report.cardUsedBytes - usedBytes) > NOISE_BYTES) return [];
    const together = leases.filter(({ id }) => report.leaseIds.includes(id));
    return { leases: together, usedBytes: report.usedBytes, source: 'report' as const };
  });
}

/** Measures the leases nested directly in `parent`, or for null the leases that are not nested. */
export function measure(parent: LeaseEntry | null, view: MemoryView): Measurement {
  const { memoryId, nesting, observer } = view;
  const leases = nesting.childrenOf(parent).filter((lease) => holdingOn(lease, memoryId));
  const ownersOf = ownersAmong(leases, view);
  const hasContainers = leases.some(({ pidNamespace }) => pidNamespace !== observer.pidNamespace);
  const outsiders: Measurement['outsiders'] = [];
  let observerBytes: number | null = 0;
  const bundleOf = new Map<LeaseEntry, Bundle>();
  /** What each holder had before its first lease, less the part that we have already attributed to its processes. */
  const earlierBytes = new Map<LeaseEntry, number | null>();

  for (const listed of view.processes) {
    const { owners, isOwn } = ownersOf(listed);
    const { usedBytes } = listed;
    if (isOwn && observerBytes !== null) observerBytes = usedBytes === null ? null : observerBytes + usedBytes;
    if (usedBytes === null || !listed.visible) continue;

    let outsideBytes = usedBytes;
    const newest = owners.at(-1);
    if (newest) {
      const holderBytes = isInProcess(newest) ? (holdingOn(newest, memoryId)?.holderBytes ?? null) : 0;
      const leftBytes = earlierBytes.get(newest) ?? holderBytes;
      // The driver gave no size when the lease was granted, so we cannot tell what the process has added since.
      if (leftBytes === null) continue;
      outsideBytes = Math.min(usedBytes, leftBytes);
      earlierBytes.set(newest, leftBytes - outsideBytes);
      const joined = new Set(owners.flatMap((lease) => bundleOf.get(lease) ?? []));
      const members = new Set([...owners, ...[...joined].flatMap((bundle) => bundle.leases)]);
      const bundle: Bundle = {
        leases: leases.filter((lease) => members.has(lease)),
        usedBytes: usedBytes - outsideBytes + sum([...joined], (each) => each.usedBytes),
        source: isFromCounter(listed) ? 'counter' : 'driver',
      };
      for (const lease of members) bundleOf.set(lease, bundle);
    }
    // Two kinds of process stay in the floor and are not outsiders: one whose size is from Windows' counters, which not
    // every reader can read, and one in a container, whose memory a holder's report may already count.
    const mayBeReported = !newest && hasContainers && listed.ancestry[0]?.inner?.pidNamespace !== observer.pidNamespace;
    if (outsideBytes > 0 && !isFromCounter(listed) && !mayBeReported)
      outsiders.push({ ...listed, usedBytes: outsideBytes });
  }

  const elsewhere = leases.filter((lease) => !bundleOf.has(lease) && lease.pidNamespace !== observer.pidNamespace);
  for (const bundle of reportedBundles(elsewhere, view))
    if (!bundle.leases.some((lease) => bundleOf.has(lease)))
      for (const lease of bundle.leases) bundleOf.set(lease, bundle);
  const group = leases.filter((lease) => !bundleOf.has(lease));
  const listsOutsiders = !group.some(({ external }) => external);
  const bundles = [...new Set(bundleOf.values())];
  return { bundles, group, outsiders: listsOutsiders ? outsiders : [], listsOutsiders, observerBytes };
}

/**
 * The `holderBytes` for a lease that the observer takes now. All the leases of one process are measured from what the
 * process had before the first of them.
 */
export function holderBytesUnder(parent: LeaseEntry | null, view: MemoryView): number | null {
  const { observerBytes } = measure(parent, view);
  const isOwn = (lease: LeaseEntry) => isInProcess(lease) && isSameProcess(lease, view.observer);
  const holdings = view.nesting
    .childrenOf(parent)
    .flatMap((lease) => (isOwn(lease) && holdingOn(lease, view.memoryId)) || []);
  return observerBytes === null ? null : Math.min(observerBytes, holdings.at(-1)?.holderBytes ?? observerBytes);
}
