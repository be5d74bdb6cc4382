// The first part of the sum: which leases' usage can be measured, and what they use. The leases that cannot be measured
// are called the group, and GPU processes without a lease are called outsiders. Pure.
import { isFromCounter } from '../../probe/counter-trust';
import {
  holdingOn,
  isInProcess,
  isSameProcess,
  type LeaseEntry,
  NOISE_BYTES,
  type Outsider,
  type Requester,
  sum,
} from '../model/entries';
import { type Nesting, oldestFirst } from '../model/nesting';
import type { Ancestor, ListedProcess } from '../usage/listed-processes';

/** One device's memory, as one process (the `observer`) sees it in one reading. */
export interface MemoryView {
  memoryId: string;
  /** All the memory in use on the card, not counting what the driver reserves for itself. */
  usedBytes: number;
  processes: ListedProcess[];
  nesting: Nesting;
  observer: Requester & { settleMs: number };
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
  outsiders: Outsider[];
}

/**
 * Whether `member` is the process that a ledger entry names. If the entry is from another PID namespace, we compare
 * with the pid that the kernel says `member` has in that namespace.
 */
function isNamed(member: Ancestor, { pid, pidNamespace }: Requester, here: string): boolean {
  const name = pidNamespace === here ? member : member.inner?.pidNamespace === pidNamespace && member.inner;
  return name ? name.pid === pid : false;
}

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

/** The memory of a lease's processes that is not the lease's. Null if the driver gave no size at the grant. */
const holderBytesOf = (lease: LeaseEntry, memoryId: string) =>
  isInProcess(lease) ? (holdingOn(lease, memoryId)?.holderBytes ?? null) : 0;

/** The leases on this memory that are nested directly in `parent`, or for null those that are not nested. */
export const leasesIn = (parent: LeaseEntry | null, { nesting, memoryId }: MemoryView) =>
  nesting.childrenOf(parent).filter((lease) => holdingOn(lease, memoryId));

/** Measures the leases nested directly in `parent`, or for null the leases that are not nested. */
export function measure(parent: LeaseEntry | null, view: MemoryView): Measurement {
  const { memoryId } = view;
  const { pidNamespace } = view.observer;
  const leases = leasesIn(parent, view);
  const elsewhere = leases.filter((lease) => lease.pidNamespace !== pidNamespace);
  const ownersOf = ownersAmong(leases, view);
  const outsiders: Outsider[] = [];
  const bundleOf = new Map<LeaseEntry, Bundle>();
  /** What each holder had before its first lease, less the part that we have already attributed to its processes. */
  const earlierBytes = new Map<LeaseEntry, number>();

  for (const listed of view.processes) {
    const { pid, usedBytes, visible, ancestry } = listed;
    const { owners } = ownersOf(listed);
    const newest = owners.at(-1);
    const leftBytes = newest ? (earlierBytes.get(newest) ?? holderBytesOf(newest, memoryId)) : usedBytes;
    if (usedBytes === null || leftBytes === null || !visible) continue;
    const bytes = Math.min(usedBytes, leftBytes);
    if (newest) {
      earlierBytes.set(newest, leftBytes - bytes);
      const joined = [...new Set(owners.flatMap((lease) => bundleOf.get(lease) ?? []))];
      const bundle: Bundle = {
        leases: [...new Set([...owners, ...joined.flatMap((each) => each.leases)])].sort(oldestFirst),
        usedBytes: usedBytes - bytes + sum(joined, (each) => each.usedBytes),
        source: isFromCounter(listed) ? 'counter' : 'driver',
      };
      for (const lease of bundle.leases) bundleOf.set(lease, bundle);
    }
    // Two kinds of process stay in the floor and are not outsiders: one whose size is from Windows' counters, which not
    // every reader can read, and one in a container, whose memory a holder's report may already count.
    const mayBeReported = !newest && elsewhere.length > 0 && ancestry[0]?.inner?.pidNamespace !== pidNamespace;
    if (bytes > 0 && !isFromCounter(listed) && !mayBeReported) outsiders.push({ pid, pidNamespace, bytes });
  }

  // A report counts only while its holder is running and the card's total is unchanged.
  for (const lease of elsewhere.filter(({ holder }) => holder === 'awake')) {
    const report = holdingOn(lease, memoryId)?.report;
    if (!report || Math.abs(report.cardUsedBytes - view.usedBytes) > NOISE_BYTES) continue;
    const together = elsewhere.filter(({ id }) => report.leaseIds.includes(id));
    const bundle: Bundle = { leases: together, usedBytes: report.usedBytes, source: 'report' };
    if (!together.some((each) => bundleOf.has(each))) for (const each of together) bundleOf.set(each, bundle);
  }
  const group = leases.filter((lease) => !bundleOf.has(lease));
  // While an external lease is in the group, any outsider may be that lease's, so none counts as listed.
  const hasExternal = group.some(({ external }) => external);
  return { bundles: [...new Set(bundleOf.values())], group, outsiders: hasExternal ? [] : outsiders };
}

/**
 * The `holderBytes` for a lease that the observer takes now. All the leases of one process are measured from what the
 * process and its children had before the first of them, not counting the jobs that it started.
 */
export function holderBytesUnder(parent: LeaseEntry | null, view: MemoryView): number | null {
  const leases = leasesIn(parent, view);
  const ownersOf = ownersAmong(leases, view);
  const own = view.processes.filter((listed) => ownersOf(listed).isOwn);
  if (own.some(({ usedBytes }) => usedBytes === null)) return null;
  const newest = leases.findLast((lease) => isInProcess(lease) && isSameProcess(lease, view.observer));
  return Math.min(
    sum(own, ({ usedBytes }) => usedBytes ?? 0),
    (newest && holderBytesOf(newest, view.memoryId)) ?? Infinity,
  );
}
