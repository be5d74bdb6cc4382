// What each unit offers a request: all of itself, or what a parent lease has reserved there. Pure.
import { type Account, sum } from './accounting';
import { type Claim, type LeaseEntry, outermost, type Waiter } from './entries';
import type { Unit } from './units';

export interface Place {
  unit: Unit;
  /** Shared by the places of one bank. Null where the memory is unknown. */
  memory: { capacityBytes: number; availableBytes: number; drainedBytes: number } | null;
  holders: Claim[];
  drainedFor?: Waiter;
}

/** By each unit's key. Under a parent, only the units that it holds are there. */
export function placesWithin(
  parent: LeaseEntry | null,
  units: Unit[],
  accounts: Map<string, Account>,
  leases: LeaseEntry[],
) {
  const tops = outermost(leases);
  const peers = leases.filter((lease) => (parent ? lease.parentId === parent.id : tops.get(lease.id) === lease));
  const holds = (lease: LeaseEntry, unit: Unit) => lease.holdings.some(({ device }) => device === unit.key);
  const banks = new Map<string, Place['memory']>();
  const places = new Map<string, Place>();
  for (const unit of units) {
    if (parent && !holds(parent, unit)) continue;
    const account = accounts.get(unit.bank);
    const holders = peers.filter((lease) => holds(lease, unit));
    const memory = banks.get(unit.bank) ?? (account ? memoryWithin(parent, account, holders) : null);
    banks.set(unit.bank, memory);
    places.set(unit.key, { unit, memory, holders });
  }
  return places;
}

function memoryWithin(parent: LeaseEntry | null, account: Account, holders: Claim[]): Place['memory'] {
  const { capacityBytes, drainedBytes } = account;
  if (!parent) return { capacityBytes, drainedBytes, availableBytes: account.freeBytes - account.heldBackBytes };
  // A parent with no size has the card to itself, and lends all that outsiders leave of it.
  const wholeCard = parent.vramBytes === 0 && parent.workersPerDevice === 1;
  const lent = wholeCard ? account.freeBytes + sum(account.shares, (share) => share.usedBytes) : parent.vramBytes;
  return {
    capacityBytes: wholeCard ? capacityBytes : lent,
    availableBytes: lent - sum(holders, (holder) => holder.vramBytes),
    drainedBytes: lent - sum(holders, (holder) => (holder.resident ? holder.vramBytes : 0)),
  };
}

/** The most leases that a device may have with these among them: the smallest of their limits. */
export function workerLimit(claims: Claim[]): number {
  return claims.reduce((least, { workersPerDevice }) => Math.min(least, workersPerDevice ?? least), Infinity);
}
