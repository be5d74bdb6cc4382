// Whether a guarded job may have memory past its size. The queue plays no part, since the job cannot wait. Pure.
import type { Answer, Question } from '../../limit/index';
import type { LeasableDevice } from '../model/devices';
import { askedSize, type LeaseEntry, type Margin, reservedSize, sum } from '../model/entries';
import type { CardLevel } from '../usage/card-level';
import { type AvailableMemory, availabilityWithin, without } from './availability';
import { marginOn } from './margin';
import { type HostState, shareOf } from './state';

export interface GuardedJob extends Margin {
  /** As it is in the state's entries. */
  lease: LeaseEntry;
  /** Where its cards stood at its grant. */
  levels: CardLevel[];
  /** The lease is nested, and the guard of the lease around it has refused to make that one larger. */
  parentRefused: boolean;
}

/** A device that cannot give the job what it needs. */
export interface Shortage {
  device: LeasableDevice;
  missingBytes: number;
  marginBytes: number;
}

export type Ruling = { shortages: Shortage[] } & (
  | { answer: 'refused' }
  /** The lease must first be made at least `leaseBytes` large. */
  | { answer: Exclude<Answer, 'refused'>; leaseBytes: number }
);

/** What the driver lists for the job on each of its devices. Empty if the driver does not list the job. */
function listedBytes({ id, holdings }: LeaseEntry, state: HostState): number[] {
  const shares = holdings.map(({ memoryId }) => shareOf(state, id, memoryId));
  const listed = shares.map((share) => (share?.source === 'process' ? share.usedBytes : 0));
  return listed.some((bytes) => bytes > 0) ? listed : [];
}

/** What has come onto the job's cards since its grant with no process listed for it. A new process is listed late. */
function unlistedBytes({ levels }: GuardedJob, { accounts }: HostState): number {
  const now = (memoryId: string) => accounts.get(memoryId)?.unexplainedBytes ?? 0;
  return Math.max(0, ...levels.map(({ memoryId, unexplainedBytes }) => now(memoryId) - unexplainedBytes));
}

/**
 * The most that the lease can be on a card. The sum takes an unlisted job's memory for a leftover's, but the job's count
 * shows it to be the job's own. The count does not say which card it is on, so this is for a lease of one card.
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

/** A lease has one size for all its devices, so a neighbour on any of them can keep it from growing. */
export function ruleOn(question: Question, job: GuardedJob, state: HostState): Ruling {
  const { lease } = job;
  const listed = listedBytes(lease, state);
  // The driver may know of memory that was never counted.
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
    // A job with no neighbour is refused nothing. If its card is full, the driver will say so.
    if (missingBytes > 0 && (neighbours.length > 0 || job.parentRefused))
      shortages.push({ device: offer.device, missingBytes, marginBytes });
  }
  if (shortages.length === 0)
    return { answer: leaseBytes === neededBytes ? 'grown' : 'allowed', leaseBytes, shortages };

  // The count could be too high, so the driver has the last word on whether the job passes its size.
  const mostBytes = Math.max(...listed) + unlistedBytes(job, state) + question.pendingBytes;
  const keepsToItsSize = listed.length > 0 && mostBytes <= askedSize(lease);
  return keepsToItsSize ? { answer: 'allowed', leaseBytes: 0, shortages } : { answer: 'refused', shortages };
}
