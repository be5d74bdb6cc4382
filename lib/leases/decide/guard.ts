// Decides whether a guarded job may allocate past its size. The queue is ignored, since an allocation cannot wait.
// Pure.
import type { Answer, Question } from '../../limit/index';
import type { LeasableDevice } from '../model/devices';
import { askedSize, type LeaseEntry, type Margin, reservedSize, sum } from '../model/entries';
import type { CardLevel } from '../usage/card-level';
import { type AvailableMemory, availabilityWithin, without } from './availability';
import { marginOn } from './margin';
import { type HostState, shareOf } from './state';

export interface GuardedJob extends Margin {
  /** The job's lease. It must be the same object as in the state's entries. */
  lease: LeaseEntry;
  /** The usage of the job's cards just before its lease was granted. */
  levels: CardLevel[];
  /** The lease is nested, and the outer lease's guard has refused to enlarge the outer lease. */
  parentRefused: boolean;
}

/** A device that cannot give the job what it needs. */
export interface Shortage {
  device: LeasableDevice;
  missingBytes: number;
  marginBytes: number;
}

export type GuardDecision = { shortages: Shortage[] } & (
  | { answer: 'refused' }
  /** The job may have the memory, once the lease has been made at least `leaseBytes` large. */
  | { answer: Exclude<Answer, 'refused'>; leaseBytes: number }
);

/** What the driver lists for the job on each of its devices. Empty if the driver does not list the job. */
function listedBytes({ id, holdings }: LeaseEntry, state: HostState): number[] {
  const shares = holdings.map(({ memoryId }) => shareOf(state, id, memoryId));
  const listed = shares.map((share) => (share?.source === 'process' ? share.usedBytes : 0));
  return listed.some((bytes) => bytes > 0) ? listed : [];
}

/**
 * How much unlisted memory has appeared on the job's cards since its grant. It may be the job's own, because the driver
 * lists a new process only after a delay.
 */
function unlistedBytes({ levels }: GuardedJob, { accounts }: HostState): number {
  const now = (memoryId: string) => accounts.get(memoryId)?.unexplainedBytes ?? 0;
  return Math.max(0, ...levels.map(({ memoryId, unexplainedBytes }) => now(memoryId) - unexplainedBytes));
}

/**
 * The largest size that the lease can have on a card. If the driver does not list the job, the sum may attribute the
 * job's memory to an ended lease. The count of the job's allocations shows that the memory is the job's own, so we add
 * it back. The count does not say which card the memory is on, so we do that only for a lease on one card.
 */
function roomFor({ wantedBytes, pendingBytes }: Question, lease: LeaseEntry, memory: AvailableMemory): number {
  const { availableBytes, isNested, account } = memory;
  if (isNested || lease.holdings.length > 1 || !account.group.includes(lease)) return availableBytes;
  const others = [...account.shares.values()].filter((share) => !share.isNested && share.lease !== lease);
  const promisedBytes = sum(others, (share) =>
    Math.max(share.heldBackBytes, share.isMeasured ? 0 : reservedSize(share.lease)),
  );
  const certainBytes = account.freeBytes + wantedBytes - pendingBytes - promisedBytes;
  return Math.max(availableBytes, Math.min(certainBytes, availableBytes + account.returningBytes));
}

/** Decides on one allocation. A lease has the same size on all its devices, so each of them must have room. */
export function decideAllocation(question: Question, job: GuardedJob, state: HostState): GuardDecision {
  const { lease } = job;
  const listed = listedBytes(lease, state);
  // The driver may list memory that the count missed, so use the larger figure.
  const neededBytes = Math.max(question.wantedBytes, listed.length && Math.min(...listed) + question.pendingBytes);

  const parent = state.nesting.parentOf(lease);
  const offers = availabilityWithin(parent, state);
  const others = state.nesting.childrenOf(parent).filter((other) => other !== lease);
  const shortages: Shortage[] = [];
  let leaseBytes = neededBytes;
  for (const { deviceId, memoryId } of lease.holdings) {
    const offer = offers.get(deviceId);
    const memory = offer && without(offer, [lease], true).memory;
    if (!memory) return { answer: 'allowed', leaseBytes: 0, shortages: [] };
    leaseBytes = Math.min(leaseBytes, memory.capacityBytes);
    const neighbours = others.filter(({ holdings }) => holdings.some((holding) => holding.memoryId === memoryId));
    const marginBytes = marginOn(offer, job, neighbours);
    const missingBytes = neededBytes + marginBytes - roomFor(question, lease, memory);
    // A job that is alone on its card is refused nothing. If the card is full, the driver itself fails the allocation.
    if (missingBytes > 0 && (neighbours.length > 0 || job.parentRefused))
      shortages.push({ device: offer.device, missingBytes, marginBytes });
  }
  if (shortages.length === 0)
    return { answer: leaseBytes === neededBytes ? 'grown' : 'allowed', leaseBytes, shortages };

  // The count could be too high, so we refuse only if the driver's figure also puts the job past its size.
  const mostBytes = Math.max(...listed) + unlistedBytes(job, state) + question.pendingBytes;
  const keepsToItsSize = listed.length > 0 && mostBytes <= askedSize(lease);
  return keepsToItsSize ? { answer: 'allowed', leaseBytes: 0, shortages } : { answer: 'refused', shortages };
}
