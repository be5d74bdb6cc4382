// Whether a guarded job may have memory past its size. The queue plays no part, since the job cannot wait. Pure.
import type { Answer, Question } from '../../limit/index';
import { askedSize, type LeaseEntry, type Margin } from '../model/entries';
import { availabilityWithin, without } from './availability';
import { marginOn } from './margin';
import { type HostState, shareOf } from './state';

export interface GuardedJob extends Margin {
  /** As it is in the state's entries. */
  lease: LeaseEntry;
}

export type Ruling =
  /** The lease must first be made at least `leaseBytes` large. */
  | { answer: Exclude<Answer, 'refused'>; leaseBytes: number }
  /** `rivals` are the other leases on the devices that have no room. */
  | { answer: 'refused'; rivals: LeaseEntry[] };

/** What the driver lists for the job on each of its devices. Empty if the driver does not list the job. */
function listedBytes({ id, holdings }: LeaseEntry, state: HostState): number[] {
  const shares = holdings.map(({ memoryId }) => shareOf(state, id, memoryId));
  const listed = shares.map((share) => (share?.source === 'process' ? share.usedBytes : 0));
  return listed.some((bytes) => bytes > 0) ? listed : [];
}

/** A lease has one size for all its devices, so it grows on all of them or on none. */
export function ruleOn(question: Question, job: GuardedJob, state: HostState): Ruling {
  const { lease } = job;
  const listed = listedBytes(lease, state);
  // The driver may know of memory that was never counted.
  const neededBytes = Math.max(question.wantedBytes, listed.length && Math.min(...listed) + question.pendingBytes);

  const parent = state.nesting.parentOf(lease);
  const offers = availabilityWithin(parent, state);
  const others = state.nesting.childrenOf(parent).filter((other) => other !== lease);
  const rivals = new Set<LeaseEntry>();
  let leaseBytes = neededBytes;
  for (const { deviceId, memoryId } of lease.holdings) {
    const offer = offers.get(deviceId);
    const memory = offer && without(offer, [lease], true).memory;
    if (!memory) return { answer: 'allowed', leaseBytes: 0 };
    leaseBytes = Math.min(leaseBytes, memory.capacityBytes);
    // A job with no neighbour has no rival, and so is refused nothing. If the card is full, the driver will say so.
    const neighbours = others.filter(({ holdings }) => holdings.some((holding) => holding.memoryId === memoryId));
    if (memory.availableBytes < neededBytes + marginOn(offer, job, neighbours))
      for (const neighbour of neighbours) rivals.add(neighbour);
  }
  if (rivals.size === 0) return { answer: leaseBytes === neededBytes ? 'grown' : 'allowed', leaseBytes };

  // The count could be too high, so the driver has the last word on whether the job passes its size.
  const keepsToItsSize = listed.length > 0 && Math.max(...listed) + question.pendingBytes <= askedSize(lease);
  return keepsToItsSize ? { answer: 'allowed', leaseBytes: 0 } : { answer: 'refused', rivals: [...rivals] };
}
