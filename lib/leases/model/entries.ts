// What the ledger holds, as plain data. ledger/format.ts turns it into lines of a file, and back.
import type { ProcessId } from '../../process/index';
import { type Reservation, reservedBytes } from './reservation';
import type { Moment } from './time';

/** A process that uses the ledger. Its pid means something only within `pidNamespace`. */
export interface Requester {
  pid: number;
  pidNamespace: string;
}

/** What a request is, both while it waits and once it is granted. */
export interface Claim extends Requester {
  id: string;
  poolId: string;
  label: string | null;
  /** The id that `vramkit jobs` knows it by. Null unless it is from `vramkit run`. */
  jobId: string | null;
  user: string | null;
  reservation: Reservation;
  workersPerDevice: number | null;
  resident: boolean;
  /** `spawn`: to start a command, so the holder's own memory is never this lease's. */
  takenBy: 'acquire' | 'use' | 'spawn';
  priority: number;
  /** Null: it cannot be asked to leave. */
  eviction: Eviction | null;
  /** The lease that it was asked for under. */
  parentId: string | null;
  /** Those that the parent was within, nearest first. The nearest that lives takes the place of one that has ended. */
  outerIds: string[];
  /** When it began to wait, or was granted. */
  since: Moment;
}

/** On what terms a lease's holder gives its memory up to a waiter. */
export interface Eviction {
  /**
   * `idle`: while it is idle, for the same or a higher priority. `wanted`: likewise, and it makes itself idle for a
   * waiter that has waited long. `outranked`: at any time, for a strictly higher priority.
   */
  when: 'idle' | 'wanted' | 'outranked';
  /** How long it may take, before it is passed over. */
  answerMs: number;
}

/** A waiter's request that a lease leave. */
export interface Ask {
  leaseId: string;
  since: Moment;
  /** The lease has left, or did not answer in time and is passed over. */
  closed: boolean;
}

/** What a request leaves free on its cards. */
export interface Margin {
  /** The margin that the user gave, or 0. */
  marginBytes: number;
  /** The user gave none on Windows or WSL2, so the margin follows from each card's size. */
  hasWindowsMargin: boolean;
}

export interface Waiter extends Claim, Margin {
  /** Orders requests that one process made within a millisecond. */
  serial: number;
  gpus: number;
  /** The ids of the devices that it would take. */
  devices: string[];
  backfillMs: number;
  maxWorkers: number | null;
  placement: 'pack' | 'spread';
  /** For a request to enlarge a lease, whose `reservation` is then the increase. */
  growth: { leaseId: string; toBytes: number } | null;
  asks: Ask[];
  /** The leases of the `pool.use` calls that it was made within. */
  enclosingIds: string[];
  /** The processes that may be waiting for it: its own, and that one's ancestors. */
  callerPids: number[];
}

/** Where a device's memory stood at a grant, with all that belonged to leases taken out. */
export interface Baseline {
  /** In use, and credited to no lease. */
  outsideBytes: number;
  /** The part of that which no visible process explained. */
  unexplainedBytes: number;
  /** `outsideBytes`, less what leases may have had in processes that could not be tied to them. */
  floorBytes: number;
  /** What the holder's own process tree had before the first of its leases there. */
  holderBytes: number | null;
  /** What the parent lease was using. */
  parentBytes: number;
}

/** A lease's part on one device. */
export interface Holding extends Baseline {
  deviceId: string;
  memoryId: string;
}

export interface LeaseEntry extends Claim {
  holdings: Holding[];
  attached: ProcessId[];
  /** Its command has ended, and `attached` are the processes that the command left behind. */
  leftBehind: boolean;
  /**
   * What the reader found of its holder. This is not stored. A holder whose event loop is blocked looks `suspended`.
   * One that is `gone` has died or exited, and a keeper holds the lease for the job.
   */
  holder: 'awake' | 'suspended' | 'gone';
  /** Null while it is busy. */
  idleSince: Moment | null;
  /** The size that was asked for, while the guard has made the reservation larger than that. Otherwise null. */
  askedBytes: number | null;
}

/** All that a lease reserves on each device, with what the guard has added for now. */
export const reservedSize = ({ reservation }: LeaseEntry) => reservedBytes(reservation);

/** A lease's own size, without what the guard has added for now. */
export const askedSize = ({ askedBytes, reservation }: LeaseEntry) => askedBytes ?? reservedBytes(reservation);

/** Memory that may have outlived its lease. While it is on record, no other process's lease is credited with it. */
export interface Leftover extends Requester {
  /**
   * `returning`: its processes have ended, and the driver is about to give it back.
   * `cached`: they live on, and the holder keeps the figure up to date.
   * `abandoned`: a daemon has it, and nobody will say for how long.
   */
  state: 'returning' | 'cached' | 'abandoned';
  memoryId: string;
  /** At most this much. */
  bytes: number;
  endedAt: Moment;
  /** The lease's own. Null where that is unknown, or too old to go by. */
  grant: { since: Moment; baseline: Baseline } | null;
  /** Attached processes that outlived the lease. */
  survivors: ProcessId[];
}

export interface Entries {
  leases: LeaseEntry[];
  waiters: Waiter[];
  leftovers: Leftover[];
}

/** How long after an exit memory may still be on its way back. Drivers have been seen to take 1.5 s. */
export const RETURN_MS = 4000;
/** A card's own figures wander by this much: each process costs it some MiB more than is listed. */
export const NOISE_BYTES = 64 * 1024 ** 2;

export const MOST_WAITERS = 10_000;
export const MOST_ATTACHED = 1000;
export const LONGEST_LABEL = 200;

export const sum = <T>(items: readonly T[], value: (item: T) => number) =>
  items.reduce((total, item) => total + value(item), 0);

export const isSameProcess = (a: Requester, b: Requester) => a.pid === b.pid && a.pidNamespace === b.pidNamespace;

/** Whether the lease's memory is that of the process that holds it. */
export const isInProcess = (lease: LeaseEntry) => lease.takenBy !== 'spawn' && lease.attached.length === 0;

/** The most that a job which keeps to its word can use. */
export function ceilingOf({ reservation, workersPerDevice }: Claim): number {
  const hasTheCard = reservation.kind === 'unsized' && workersPerDevice === 1;
  return hasTheCard ? Infinity : reservedBytes(reservation) || Infinity;
}

/** Higher priority first, then arrival. */
export function inQueueOrder(waiters: Waiter[]): Waiter[] {
  // Two processes that each put the other first would wait for ever, and vramkit 0.1 knows only the wall clock.
  const clock = waiters.some(({ since }) => since.clockMs === null) ? 0 : 1;
  return waiters.toSorted(
    (a, b) =>
      b.priority - a.priority ||
      clock * ((a.since.clockMs ?? 0) - (b.since.clockMs ?? 0)) ||
      a.since.wallMs - b.since.wallMs ||
      a.serial - b.serial ||
      (a.id < b.id ? -1 : 1),
  );
}
