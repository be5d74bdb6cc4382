// The first part of the sum: which leases are measured, and what they use. The others are the group. Pure.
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

/** One memory, as one process sees it in one reading. */
export interface MemoryView {
  memoryId: string;
  /** The card's total, less the driver's own reserve. */
  usedBytes: number;
  processes: ListedProcess[];
  nesting: Nesting;
  observer: Requester;
}

/** Leases for which there is one figure, because their memory is in the same processes. Mostly that is one lease. */
export interface Bundle {
  /** Oldest first. */
  leases: LeaseEntry[];
  usedBytes: number;
  /** Who says so: the driver here, Windows' counters, the holder in its report, or nobody. */
  source: 'driver' | 'counter' | 'report' | null;
}

export interface Measurement {
  bundles: Bundle[];
  /** The leases that nothing measures. */
  group: LeaseEntry[];
  /** The listed processes that have memory under no lease, each with that part of its memory. */
  outsiders: (ListedProcess & { usedBytes: number })[];
  /** False while an external lease is in the group. Any outsider may then be that lease's, so none counts as listed. */
  listsOutsiders: boolean;
  /** What the observer's process and its children have outside its jobs. Null if the driver gives no size. */
  observerBytes: number | null;
}

/** Whether the ledger means this process by `pid`. A container's pid is matched only as the kernel translates it. */
function isNamed(member: Ancestor, { pid, pidNamespace }: Requester, here: string): boolean {
  const name = pidNamespace === here ? member : member.inner?.pidNamespace === pidNamespace && member.inner;
  return name ? name.pid === pid : false;
}

/** Whether a process is one of `roots`, which are in our own namespace, or descends from one. */
export const isUnder = ({ ancestry }: ListedProcess, roots: ProcessId[]) =>
  ancestry.some((member) =>
    roots.some(({ pid, startTicks }) => pid === member.pid && startTicks === member.startTicks),
  );

/** Returns the function that finds a process's leases, by walking up to the nearest process that the ledger names. */
function ownersAmong(leases: LeaseEntry[], { nesting, observer }: MemoryView) {
  const here = observer.pidNamespace;
  const inProcess = leases.filter(isInProcess);
  const families = leases.flatMap((lease) => nesting.familyOf(lease).map((member) => ({ lease, member })));
  const roots = families.flatMap(({ lease, member: { attached, pidNamespace } }) =>
    attached.map(({ pid, startTicks }) => ({ lease, pid, startTicks, pidNamespace })),
  );

  /** `isOwn`: the walk came by the observer, so the process is the observer's own and no job's. */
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

/** A holder's report counts while the holder is awake, and the card's total is still what it was then. */
function reportedBundles(leases: LeaseEntry[], { memoryId, usedBytes }: MemoryView): Bundle[] {
  return leases.flatMap((lease) => {
    const report = holdingOn(lease, memoryId)?.report;
    if (!report || lease.holder !== 'awake' || Math.abs(report.cardUsedBytes - usedBytes) > NOISE_BYTES) return [];
    const together = leases.filter(({ id }) => report.leaseIds.includes(id));
    return { leases: together, usedBytes: report.usedBytes, source: 'report' as const };
  });
}

/** Measures the leases that live directly within `parent`, or with null the outermost ones. */
export function measure(parent: LeaseEntry | null, view: MemoryView): Measurement {
  const { memoryId, nesting, observer } = view;
  const leases = nesting.childrenOf(parent).filter((lease) => holdingOn(lease, memoryId));
  const ownersOf = ownersAmong(leases, view);
  const hasContainers = leases.some(({ pidNamespace }) => pidNamespace !== observer.pidNamespace);
  const outsiders: Measurement['outsiders'] = [];
  let observerBytes: number | null = 0;
  const bundleOf = new Map<LeaseEntry, Bundle>();
  /** What each holder had before the first of its leases, and has not been found in its processes yet. */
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
      // Without a size at the grant, nothing says what the process has added since.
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
    // Windows' counters come and go between readers, and a container's process may be in its holder's report.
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

/** `holderBytes` for a lease that the observer takes now. A process's leases count from the first of them. */
export function holderBytesUnder(parent: LeaseEntry | null, view: MemoryView): number | null {
  const { observerBytes } = measure(parent, view);
  const isOwn = (lease: LeaseEntry) => isInProcess(lease) && isSameProcess(lease, view.observer);
  const holdings = view.nesting
    .childrenOf(parent)
    .flatMap((lease) => (isOwn(lease) && holdingOn(lease, view.memoryId)) || []);
  return observerBytes === null ? null : Math.min(observerBytes, holdings.at(-1)?.holderBytes ?? observerBytes);
}
