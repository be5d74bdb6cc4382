import type { Snapshot } from '../../probe/types';
import type { LeasableDevice } from '../model/devices';
import type { Entries, Requester } from '../model/entries';
import type { Nesting } from '../model/nesting';
import type { Now } from '../model/time';
import type { Share } from '../usage/shares';
import type { Account } from './accounting';

/** The host as one process saw it at one moment. Every decision is a function of this. */
export interface HostState {
  snapshot: Snapshot;
  entries: Entries;
  nesting: Nesting;
  devices: LeasableDevice[];
  /** By `memoryId`, where the memory is known. */
  accounts: Map<string, Account>;
  now: Now;
  observer: Requester;
}

/** A lease's part of one memory, at any depth of nesting. */
export function shareOf({ accounts }: HostState, leaseId: string, memoryId: string): Share | undefined {
  const usage = accounts.get(memoryId)?.usage;
  const isIt = ({ lease }: Share) => lease.id === leaseId;
  return usage?.shares.find(isIt) ?? usage?.nestedShares.find(isIt);
}
