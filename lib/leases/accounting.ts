// How much of each reservation is allocated already, and so how much must still be held back. Pure.
import type { DeviceMemory, GpuProcess } from '../probe/types';
import { type Baseline, type Entries, type Holding, isInProcess, type LeaseEntry, outermost } from './entries';
import type { Owner } from './owners';
import type { Unit } from './units';

/** What the observer knows besides the driver's reading and the ledger. */
export interface Viewpoint {
  nowMs: number;
  pid: number;
  pidNamespace: string;
  owners: Map<number, Owner>;
  /** How old a lease must be before growth that no process explains ends its holding back. */
  settleMs: number;
}

/** One lease on one bank of memory. */
export interface Share {
  lease: LeaseEntry;
  holding: Holding;
  usedBytes: number;
  /** Whether the driver tied `usedBytes` to its processes. If not, it is a part of the bank's growth. */
  measured: boolean;
  heldBackBytes: number;
}

export interface Account {
  /** What an empty bank has free. */
  capacityBytes: number;
  freeBytes: number;
  heldBackBytes: number;
  /** What would be available once every lease but the residents had gone. */
  drainedBytes: number;
  shares: Share[];
  /** What a lease granted now records. */
  baseline: Baseline;
}

export const sum = <T>(items: T[], value: (item: T) => number) => items.reduce((total, item) => total + value(item), 0);

const sizeOf = ({ usedBytes }: GpuProcess) => usedBytes ?? 0;

/** An account for each bank whose memory is known. */
export function settleAccounts(units: Unit[], entries: Entries, view: Viewpoint): Map<string, Account> {
  const tops = outermost(entries.leases);
  // A nested lease lives within its parent's reservation.
  const leases = entries.leases.filter((lease) => tops.get(lease.id) === lease).sort((a, b) => a.sinceMs - b.sinceMs);
  const accounts = new Map<string, Account>();
  for (const { bank, device } of units) {
    if (!device.memory || accounts.has(bank)) continue;
    const shares = leases.flatMap((lease) => {
      const holding = lease.holdings.find((held) => held.bank === bank);
      return holding ? { lease, holding, usedBytes: 0, measured: false, heldBackBytes: 0 } : [];
    });
    const listed = units.flatMap((unit) => (unit.bank === bank && unit.device.processes) || []);
    const processes = [...new Map(listed.map((process) => [process.pid, process])).values()];
    const returningBytes = sum(entries.returning, (returning) => (returning.bank === bank ? returning.bytes : 0));
    accounts.set(
      bank,
      settle({ memory: device.memory, unified: device.unifiedMemory, processes, returningBytes }, shares, view),
    );
  }
  return accounts;
}

interface Bank {
  memory: DeviceMemory;
  unified: boolean;
  processes: GpuProcess[];
  returningBytes: number;
}

function settle({ memory, unified, processes, returningBytes }: Bank, shares: Share[], view: Viewpoint): Account {
  const capacityBytes = memory.totalBytes - (memory.reservedBytes ?? 0);
  const inUse = capacityBytes - memory.freeBytes;
  const holderBytes = creditProcesses(processes, shares, view);
  const measuredBytes = sum(shares, (share) => share.usedBytes);
  const explained = sum(processes, (process) => (view.owners.get(process.pid)?.visible ? sizeOf(process) : 0));
  const now = { outsideBytes: inUse - measuredBytes, unexplainedBytes: Math.max(0, inUse - explained) };

  // Memory that no process explains is credited to the leases that no process was tied to. Where the GPU shares the
  // host's RAM, anything at all may have grown.
  const untied = unified ? [] : shares.filter((share) => !share.measured);
  const newest = shares.at(-1);
  const growth = newest && untied.length > 0 ? growthSince(newest, now, view) : 0;
  const holdsAll = (share: Share) => !share.measured && view.nowMs - share.lease.sinceMs < view.settleMs;
  const unclaimed = spread(Math.max(0, growth - returningBytes), untied, holdsAll);

  for (const share of shares) {
    const { allocated, vramBytes } = share.lease;
    share.heldBackBytes = allocated ? 0 : Math.max(0, vramBytes - (holdsAll(share) ? 0 : share.usedBytes));
  }
  // The list and the total are two calls. If the list has more, someone freed memory in between, and may want it again.
  const freedMeanwhile = Math.min(Math.max(0, explained - inUse), sum(shares, creditOf));
  const passing = shares.filter(({ lease }) => !lease.resident);
  const comingBack =
    sum(passing, (share) => share.usedBytes) +
    (passing.some((share) => !share.measured) ? unclaimed : 0) +
    Math.min(returningBytes, now.unexplainedBytes);
  const residents = shares.filter(({ lease }) => lease.resident);

  return {
    capacityBytes,
    freeBytes: memory.freeBytes,
    heldBackBytes: sum(shares, (share) => share.heldBackBytes) + freedMeanwhile,
    drainedBytes:
      Math.min(memory.freeBytes + comingBack, capacityBytes - sum(residents, (share) => share.usedBytes)) -
      sum(residents, (share) => share.heldBackBytes),
    shares,
    // Growth past all reservations moves the baseline up, so that it is never credited to a newcomer.
    baseline: {
      outsideBytes: now.outsideBytes - (growth - unclaimed),
      unexplainedBytes: now.unexplainedBytes - (growth - unclaimed),
      holderBytes,
    },
  };
}

const creditOf = ({ lease, heldBackBytes }: Share) => (lease.allocated ? 0 : lease.vramBytes - heldBackBytes);

function growthSince({ lease, holding }: Share, now: Omit<Baseline, 'holderBytes'>, view: Viewpoint): number {
  const unexplained = now.unexplainedBytes - holding.unexplainedBytes;
  // From another namespace other processes were visible, so the card's own total has to agree.
  const outside = lease.pidNamespace === view.pidNamespace ? Infinity : now.outsideBytes - holding.outsideBytes;
  return Math.max(0, Math.min(unexplained, outside));
}

/** Credits leases with their processes' memory. Returns `holderBytes` for a lease that the observer takes now. */
function creditProcesses(processes: GpuProcess[], shares: Share[], view: Viewpoint): number | null {
  const credit = (bytes: number, group: Share[]) => {
    const last = group.at(-1);
    if (!last) return;
    for (const share of group) share.measured = true;
    const excess = spread(bytes, group);
    last.usedBytes += excess;
  };
  const heldBy = (pid: number) =>
    shares.filter(({ lease }) => isInProcess(lease) && lease.pid === pid && lease.pidNamespace === view.pidNamespace);

  const byHolder = new Map<number, number>();
  let ours: number | null = 0;
  for (const { pid, usedBytes } of processes) {
    const owner = view.owners.get(pid);
    if (owner?.ours) ours = ours === null || usedBytes === null ? null : ours + usedBytes;
    if (!owner || usedBytes === null) continue;
    if (owner.holderPid !== null) byHolder.set(owner.holderPid, (byHolder.get(owner.holderPid) ?? 0) + usedBytes);
    else
      credit(
        usedBytes,
        shares.filter(({ lease }) => owner.attachedTo.includes(lease.id)),
      );
  }
  for (const [pid, bytes] of byHolder) {
    const group = heldBy(pid);
    const before = group.at(-1)?.holding.holderBytes;
    if (typeof before === 'number') credit(Math.max(0, bytes - before), group);
  }
  const inherited = heldBy(view.pid).at(-1)?.holding.holderBytes;
  return ours === null ? null : Math.min(ours, inherited ?? ours);
}

/**
 * Deals memory out among leases that it could belong to, each up to its reservation, and returns the rest. Those whose
 * holding back it would not lessen are served first: in doubt, hold back.
 */
function spread(bytes: number, shares: Share[], holdsAll: (share: Share) => boolean = () => false): number {
  const first = (share: Share) => Number(share.lease.allocated || share.lease.vramBytes === 0 || holdsAll(share));
  let left = bytes;
  for (const share of shares.toSorted((a, b) => first(b) - first(a))) {
    const taken = Math.min(left, Math.max(0, (share.lease.vramBytes || Infinity) - share.usedBytes));
    share.usedBytes += taken;
    left -= taken;
  }
  return left;
}
