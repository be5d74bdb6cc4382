import type { Snapshot } from '../../probe/types';
import type { LeasableDevice } from '../model/devices';
import type { Entries, LeaseEntry, Requester } from '../model/entries';
import type { Nesting } from '../model/nesting';
import type { Moment } from '../model/time';
import type { Share } from '../usage/shares';
import type { Account } from './account';

/** The host as one process saw it at one moment. Every decision is a function of this. */
export interface HostState {
  snapshot: Snapshot;
  entries: Entries;
  nesting: Nesting;
  devices: LeasableDevice[];
  /** The sum for each memory that could be read, by `memoryId`. */
  accounts: Map<string, Account>;
  now: Moment;
  observer: Requester;
}

/** The account of each of a lease's memories that could be read. */
export const accountsOf = ({ accounts }: HostState, { holdings }: LeaseEntry): Account[] =>
  holdings.flatMap(({ memoryId }) => accounts.get(memoryId) ?? []);

/** One lease's figures on one memory. The lease may be nested at any depth. */
export const shareOf = ({ accounts }: HostState, leaseId: string, memoryId: string): Share | undefined =>
  accounts.get(memoryId)?.shares.get(leaseId);
