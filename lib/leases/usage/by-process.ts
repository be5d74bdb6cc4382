// Ties the processes that the driver lists to leases. Pure.
import type { ProcessId } from '../../process/index';
import { isInProcess, isSameProcess, type Leftover, type Requester, sum } from '../model/entries';
import type { Nesting } from '../model/nesting';
import type { Ancestor, ListedProcess } from './listed-processes';
import { cautiousOrder, deal, type Share } from './shares';

/** One memory, as one process sees it. */
export interface ProcessView {
  processes: ListedProcess[];
  nesting: Nesting;
  observer: Requester;
}

export interface Measured {
  /** How much of each cached leftover there is, where its processes are listed. */
  cached: Map<Leftover, number>;
  /** What the observer's process tree has outside its jobs. Null if the driver gives no size. */
  observerBytes: number | null;
  /** The processes here that belong to no lease. */
  outsiders: ListedProcess[];
}

/** Leases that the process is attached to; else a process that holds leases for itself; else a leftover; else nobody. */
type Owner = { shares: Share[] } | { holderPid: number } | { survivorOf: Leftover } | null;

/** A container's pid is matched only as the kernel translates it. */
function is(member: Ancestor, root: ProcessId, rootNamespace: string, here: string): boolean {
  const name = rootNamespace === here ? member : member.inner?.pidNamespace === rootNamespace && member.inner;
  return name !== false && name?.pid === root.pid && root.startTicks === member.startTicks;
}

/** Whether a process is one of `roots`, which are in our own namespace, or descends from one. */
export const isUnder = ({ ancestry }: ListedProcess, roots: ProcessId[]) =>
  ancestry.some((member) => roots.some((root) => is(member, root, '', '')));

/** Returns the function that finds a process's owner, by walking up to the nearest process that the ledger names. */
function ownersAmong(shares: Share[], cached: Leftover[], { nesting, observer }: ProcessView) {
  const here = observer.pidNamespace;
  const families = shares.map((share) => ({ share, leases: nesting.familyOf(share.lease) }));
  const holders = [...shares.map(({ lease }) => lease).filter(isInProcess), ...cached];
  const holderPids = new Set(holders.flatMap(({ pid, pidNamespace }) => (pidNamespace === here ? pid : [])));
  const attachedAt = (member: Ancestor) =>
    families
      .filter(({ leases }) =>
        leases.some(({ attached, pidNamespace }) => attached.some((root) => is(member, root, pidNamespace, here))),
      )
      .map(({ share }) => share);

  return ({ ancestry, leaseId }: ListedProcess): { owner: Owner; ours: boolean } => {
    const named = families.find(({ leases }) => leases.some(({ id }) => id === leaseId))?.share;
    let ours = false;
    for (const member of ancestry) {
      const attached = attachedAt(member);
      if (attached.length > 0) return { owner: { shares: attached }, ours };
      const survivorOf = cached.find((left) =>
        left.survivors.some((root) => is(member, root, left.pidNamespace, here)),
      );
      if (survivorOf) return { owner: { survivorOf }, ours };
      ours ||= member.pid === observer.pid;
      if (!holderPids.has(member.pid)) continue;
      if (named && !isInProcess(named.lease)) break;
      return { owner: { holderPid: member.pid }, ours };
    }
    return named ? { owner: { shares: [named] }, ours: false } : { owner: null, ours };
  };
}

/** Credits `shares`, which are siblings and oldest first, with the memory of their processes. */
export function measureByProcess(shares: Share[], cached: Leftover[], view: ProcessView): Measured {
  const ownerOf = ownersAmong(shares, cached, view);
  const measured: Measured = { cached: new Map(), observerBytes: 0, outsiders: [] };
  const byHolder = new Map<number, number>();
  const add = <K>(totals: Map<K, number>, key: K, bytes: number) => totals.set(key, (totals.get(key) ?? 0) + bytes);

  for (const listed of view.processes) {
    const { owner, ours } = ownerOf(listed);
    const bytes = listed.usedBytes;
    if (ours && measured.observerBytes !== null)
      measured.observerBytes = bytes === null ? null : measured.observerBytes + bytes;
    if (owner === null && listed.visible) measured.outsiders.push(listed);
    if (owner === null || bytes === null) continue;
    if ('holderPid' in owner) add(byHolder, owner.holderPid, bytes);
    else if ('survivorOf' in owner) add(measured.cached, owner.survivorOf, bytes);
    else addExcess(owner.shares, credit(bytes, owner.shares));
  }

  for (const [pid, bytes] of byHolder) {
    const holder = { pid, pidNamespace: view.observer.pidNamespace };
    const own = shares.filter(({ lease }) => isInProcess(lease) && isSameProcess(lease, holder));
    const cache = cached.find((left) => isSameProcess(left, holder));
    // Without a size at the grant, there is nothing to compare with.
    const before = own.length > 0 ? own.at(-1)?.holding.holderBytes : bytes;
    if (typeof before !== 'number') continue;
    const excess = credit(Math.max(0, bytes - before), own);
    const idleBytes = Math.min(bytes, before) + excess;
    const cachedBytes = cache ? Math.max(0, idleBytes - (cache.grant?.baseline.holderBytes ?? 0)) : 0;
    if (cache) add(measured.cached, cache, cachedBytes);
    addExcess(own, Math.max(0, excess - Math.min(cachedBytes, cache?.bytes ?? 0)));
  }

  for (const [cache, bytes] of measured.cached) measured.cached.set(cache, Math.min(bytes, cache.bytes));
  return measured;
}

/** Returns what is left when all of them are full. */
function credit(bytes: number, group: Share[]): number {
  for (const share of group) share.source = 'process';
  return deal(bytes, cautiousOrder(group));
}

function addExcess(group: Share[], bytes: number): void {
  const newest = group.at(-1);
  if (newest) newest.usedBytes += bytes;
}

/** `holderBytes` for a lease that the observer takes now, beside `shares`. */
export function holderBaseline(shares: Share[], { observerBytes }: Measured, observer: Requester): number | null {
  const inherited = ownShares(shares, observer).at(-1)?.holding.holderBytes;
  return observerBytes === null ? null : Math.min(observerBytes, inherited ?? observerBytes);
}

/** What the observer's process has on the device beyond its leases. */
export function observerIdleBytes(shares: Share[], { observerBytes }: Measured, observer: Requester): number {
  return Math.max(0, (observerBytes ?? 0) - sum(ownShares(shares, observer), (share) => share.usedBytes));
}

const ownShares = (shares: Share[], observer: Requester) =>
  shares.filter(({ lease }) => isInProcess(lease) && isSameProcess(lease, observer));
