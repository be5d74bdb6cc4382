// How much memory each device offers a request: the whole device's, or for a nested request the outer lease's. Pure.
import type { LeasableDevice } from '../model/devices';
import { type Claim, hasCardToItself, isMarked, type LeaseEntry, sum } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Account } from './account';
import type { HostState } from './state';

/** Devices that share their memory share this object. Admission subtracts from it as it grants requests. */
export interface AvailableMemory {
  capacityBytes: number;
  /** The most that one request could have: the whole card, or all that the outer lease offers. */
  wholeBytes: number;
  availableBytes: number;
  /** What would be available once every lease but the resident leases had ended. */
  drainedBytes: number;
  /** Memory of ended jobs that the driver is still reclaiming. A request without a size waits until this is 0. */
  returningBytes: number;
  account: Account;
  /** Whether these figures are for the inside of an outer lease, and not for the whole device. */
  isNested: boolean;
}

export interface Availability {
  device: LeasableDevice;
  /** Null if the device's memory cannot be read. */
  memory: AvailableMemory | null;
  holders: Claim[];
  /** Set by `without`: we are imagining that some leases have ended, though the driver still lists their processes. */
  assumesLeasesEnded?: true;
}

const reserved = ({ reservation }: Claim) => reservedBytes(reservation);

/** What each device offers, by device id. With a `parent`, the result has only the devices of that lease. */
export function availabilityWithin(parent: LeaseEntry | null, state: HostState): Map<string, Availability> {
  const siblings = state.nesting.childrenOf(parent);
  const holds = (lease: LeaseEntry, { id }: LeasableDevice) => lease.holdings.some(({ deviceId }) => deviceId === id);
  const memories = new Map<string, AvailableMemory | null>();
  const result = new Map<string, Availability>();
  for (const device of state.devices) {
    if (parent && !holds(parent, device)) continue;
    const account = state.accounts.get(device.memoryId);
    const holders = siblings.filter((lease) => holds(lease, device));
    const memory = memories.get(device.memoryId) ?? (account ? memoryWithin(parent, account, holders, state) : null);
    memories.set(device.memoryId, memory);
    result.set(device.id, { device, memory, holders });
  }
  return result;
}

/** How much a lease offers to the leases nested in it. Infinity stands for the whole card. */
function lentBy(lease: LeaseEntry, state: HostState): number {
  if (!hasCardToItself(lease)) return reserved(lease);
  const parent = state.nesting.parentOf(lease);
  return parent && state.nesting.childrenOf(parent).includes(lease) ? lentBy(parent, state) : Infinity;
}

function memoryWithin(
  parent: LeaseEntry | null,
  account: Account,
  holders: Claim[],
  state: HostState,
): AvailableMemory {
  const { capacityBytes, drainedBytes, freeBytes, heldBackBytes, returningBytes } = account;
  if (!parent)
    return {
      account,
      isNested: false,
      capacityBytes,
      wholeBytes: capacityBytes,
      drainedBytes,
      returningBytes,
      availableBytes: freeBytes - heldBackBytes,
    };

  const wholeCard = lentBy(parent, state) === Infinity;
  // An outer lease that has the card to itself offers all the memory that neither its own job nor other programs use.
  const children = holders.flatMap(({ id }) => account.shares.get(id) ?? []).filter(({ isMeasured }) => isMeasured);
  const lent = wholeCard ? freeBytes + sum(children, (share) => share.usedBytes) : lentBy(parent, state);
  // While the driver is reclaiming an ended nested job's memory, the card may have less free than the outer lease
  // offers.
  const missing = wholeCard ? 0 : Math.min(returningBytes, Math.max(0, heldBackBytes - freeBytes));
  // After `markAllocated`, the outer lease's unused memory may have been given to others, so we also check the card
  // itself.
  const isHeldBack = !isMarked(state.nesting.outermost(parent));
  return {
    account,
    isNested: true,
    capacityBytes: wholeCard ? capacityBytes : lent,
    wholeBytes: lent,
    availableBytes: Math.min(
      lent - sum(holders, reserved) - missing,
      isHeldBack ? Infinity : freeBytes - heldBackBytes,
    ),
    drainedBytes:
      lent + (wholeCard ? returningBytes : 0) - sum(holders, (holder) => (holder.resident ? reserved(holder) : 0)),
    returningBytes: wholeCard ? returningBytes : missing,
  };
}

/**
 * How much more would be available if `holder` ended. With `onlyCertain`, memory that is only estimated to be its own
 * is left out.
 */
export function bytesHeldBy(holder: Claim, { account, isNested }: AvailableMemory, onlyCertain = false): number {
  const share = isNested ? undefined : account.shares.get(holder.id);
  if (!share) return reserved(holder);
  return onlyCertain ? share.countedBytes : share.heldBackBytes + share.usedBytes;
}

/** What the device would offer if the leases in `leaving` had ended. */
export function without(offer: Availability, leaving: Claim[], onlyCertain = false): Availability {
  const { memory, holders } = offer;
  const gone = holders.filter((holder) => leaving.includes(holder));
  if (!memory || gone.length === 0) return offer;
  const bytesOf = (claims: Claim[]) => sum(claims, (claim) => bytesHeldBy(claim, memory, onlyCertain));
  const drainedBytes = memory.drainedBytes + bytesOf(gone.filter(({ resident }) => resident));
  // Once every lease has ended, no memory is counted twice any more, so the card has all of `drainedBytes`.
  const isEmptied = !onlyCertain && gone.length === holders.length;
  return {
    device: offer.device,
    holders: holders.filter((holder) => !gone.includes(holder)),
    assumesLeasesEnded: true,
    memory: {
      ...memory,
      availableBytes: Math.max(memory.availableBytes + bytesOf(gone), isEmptied ? drainedBytes : -Infinity),
      drainedBytes,
    },
  };
}

/** The most leases that a device may have while these are on it: the smallest `workersPerDevice` among them. */
export function workerLimit(claims: Claim[]): number {
  return claims.reduce((least, { workersPerDevice }) => Math.min(least, workersPerDevice ?? least), Infinity);
}
