// What each device offers a request: all of itself, or what a parent lease has reserved there. Pure.
import type { LeasableDevice } from '../model/devices';
import { type Claim, hasCardToItself, isMarked, type LeaseEntry, sum } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import type { Account } from './account';
import type { HostState } from './state';

/** Shared by the devices of one memory. Admission takes from it as it grants. */
export interface AvailableMemory {
  capacityBytes: number;
  /** All that one request could have: the card, or what the parent lease lends of it. */
  wholeBytes: number;
  availableBytes: number;
  /** What would be available once every lease but the residents had gone. */
  drainedBytes: number;
  /** What a request without a size has to wait for. */
  returningBytes: number;
  account: Account;
  /** Whether these are a parent lease's figures, and not the device's. */
  isNested: boolean;
}

export interface Availability {
  device: LeasableDevice;
  /** Null where the memory is unknown. */
  memory: AvailableMemory | null;
  holders: Claim[];
  /** Some holders are thought away, though the driver still shows their processes. */
  vacated?: true;
}

const reserved = ({ reservation }: Claim) => reservedBytes(reservation);

/** By each device's id. Under a parent, only the devices that it holds are there. */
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

/** What a lease has for those nested in it. Infinity stands for the whole card. */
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
  // With the card to itself, a parent lends all that it and outsiders leave of it.
  const children = holders.flatMap(({ id }) => account.shares.get(id) ?? []).filter(({ isMeasured }) => isMeasured);
  const lent = wholeCard ? freeBytes + sum(children, (share) => share.usedBytes) : lentBy(parent, state);
  // While an ended sibling's memory is on its way back, the card may not cover all that it has promised.
  const missing = wholeCard ? 0 : Math.min(returningBytes, Math.max(0, heldBackBytes - freeBytes));
  // What a lease has given up by `markAllocated` may have gone to others.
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

/** How much more would be available without a holder. With `onlyCertain`, nothing is hoped for. */
export function bytesHeldBy(holder: Claim, { account, isNested }: AvailableMemory, onlyCertain = false): number {
  const share = isNested ? undefined : account.shares.get(holder.id);
  if (!share) return reserved(holder);
  return onlyCertain ? share.countedBytes : share.heldBackBytes + share.usedBytes;
}

/** The device as it would be without some of its holders. */
export function without(offer: Availability, leaving: Claim[], onlyCertain = false): Availability {
  const { memory, holders } = offer;
  const gone = holders.filter((holder) => leaving.includes(holder));
  if (!memory || gone.length === 0) return offer;
  const bytesOf = (claims: Claim[]) => sum(claims, (claim) => bytesHeldBy(claim, memory, onlyCertain));
  const drainedBytes = memory.drainedBytes + bytesOf(gone.filter(({ resident }) => resident));
  // With all of them gone, so is whatever counted twice.
  const isEmptied = !onlyCertain && gone.length === holders.length;
  return {
    device: offer.device,
    holders: holders.filter((holder) => !gone.includes(holder)),
    vacated: true,
    memory: {
      ...memory,
      availableBytes: Math.max(memory.availableBytes + bytesOf(gone), isEmptied ? drainedBytes : -Infinity),
      drainedBytes,
    },
  };
}

/** The most leases that a device may have with these among them: the smallest of their limits. */
export function workerLimit(claims: Claim[]): number {
  return claims.reduce((least, { workersPerDevice }) => Math.min(least, workersPerDevice ?? least), Infinity);
}
