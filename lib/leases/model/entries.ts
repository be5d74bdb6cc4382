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
  /** A `cold` lease has long been idle, and a `leaving` one is being unloaded. Both give way to any priority. */
  stage?: 'cold' | 'leaving';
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
  /** The leases of the models whose calls wait for this request. None of them can end before it is granted or refused. */
  blockedIds: string[];
  /** The processes that may be waiting for it: its own, and that one's ancestors. */
  callerPids: number[];
}

/** What the driver lists for some leases in their holder's own PID namespace, for readers in other namespaces. */
export interface Report {
  /** The leases whose processes have that memory: this one, and any others of the same process. */
  leaseIds: string[];
  usedBytes: number;
  /** What the whole card had in use in the same reading. */
  cardUsedBytes: number;
}

/** A lease's part on one device. */
export interface Holding {
  deviceId: string;
  memoryId: string;
  /** What the holder's own process tree had before the first of its leases there. Null if the driver gave no size. */
  holderBytes: number | null;
  /** The time of the floor that it was last granted or enlarged on. A reader that finds only older floors has lost the newest. */
  floorAtMs: number;
  /** The most that it can have had when it was marked as allocated. Null if that is not known. */
  markedBytes: number | null;
  report: Report | null;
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
  /** Its holder has said that it has loaded, so it is not settling. */
  settled: boolean;
  /** Its memory is in a program that its holder did not start, such as Ollama or a container. */
  external: boolean;
  /** Another version of vramkit holds it, whose sum is not ours, so it has its cards to itself. */
  isOtherVersion: boolean;
  /** Null while it is busy. */
  idleSince: Moment | null;
  /** The size that was asked for, while the guard has made the reservation larger than that. Otherwise null. */
  askedBytes: number | null;
}

/** All that a lease reserves on each device, with what the guard has added for now. */
export const reservedSize = ({ reservation }: LeaseEntry) => reservedBytes(reservation);

/** A lease's own size, without what the guard has added for now. */
export const askedSize = ({ askedBytes, reservation }: LeaseEntry) => askedBytes ?? reservedBytes(reservation);

/** Whether nothing more is held back for it. The mark rests while the guard lets the job take more than its size. */
export const isMarked = ({ reservation, askedBytes }: LeaseEntry) =>
  reservation.state === 'allocated' && askedBytes === null;

export const isOtherVersion = (claim: Claim | LeaseEntry) => 'isOtherVersion' in claim && claim.isOtherVersion;

export const holdingOn = ({ holdings }: LeaseEntry, memoryId: string) =>
  holdings.find((each) => each.memoryId === memoryId);

/** A job that has outgrown its size is still known to have done so when its report no longer counts. */
function lastReported(lease: LeaseEntry, memoryId: string): number {
  const report = holdingOn(lease, memoryId)?.report;
  return report?.leaseIds.length === 1 ? report.usedBytes : 0;
}

/** The most that an unmeasured lease is taken to have: its size, or what it was last known to use. */
export function mostTakenBy(lease: LeaseEntry, memoryId: string): number {
  const markedBytes = isMarked(lease) ? holdingOn(lease, memoryId)?.markedBytes : null;
  return Math.max(lastReported(lease, memoryId), markedBytes ?? ceilingOf(lease));
}

/** The size that memory is held back for. It is 0 for a lease that is marked as allocated, or reserves nothing. */
export function heldSize(lease: LeaseEntry, memoryId: string, isMeasured: boolean): number {
  if (isMarked(lease) || reservedSize(lease) === 0) return 0;
  return Math.max(reservedSize(lease), isMeasured ? 0 : lastReported(lease, memoryId));
}

export const withHolding = (lease: LeaseEntry, memoryId: string, change: Partial<Holding>): LeaseEntry => ({
  ...lease,
  holdings: lease.holdings.map((holding) => (holding.memoryId === memoryId ? { ...holding, ...change } : holding)),
});

/** Memory that may have outlived its lease. Its times are by the monotonic clock. */
export interface Leftover {
  /** `returning`: its processes have ended, and the driver is about to give it back. `kept`: they live on. */
  state: 'returning' | 'kept';
  leaseId: string;
  memoryId: string;
  /** At most this much. */
  bytes: number;
  grantedAtMs: number;
  endedAtMs: number;
}

/** What one memory had under no lease, as some process last worked it out. Its times are by the monotonic clock. */
export interface Floor {
  memoryId: string;
  /** When that process began to read the ledger. Readers take the newest. */
  atMs: number;
  /** The floor and the listed outsiders together, which is the same in every PID namespace. */
  outsideBytes: number;
  /** The outsiders within that, as each namespace last listed them. */
  outsiders: (Requester & { bytes: number })[];
  /** What a drain may hope that `outsideBytes` goes back to. */
  calmBytes: number;
  /** The leftovers that it has taken in, by their leases' ids, with what each still counts for. */
  leftoverBytes: Map<string, number>;
  /** When the last of the ended leases that it has taken in was granted. */
  lastGrantMs: number;
}

export interface Entries {
  leases: LeaseEntry[];
  waiters: Waiter[];
  leftovers: Leftover[];
  floors: Floor[];
  /** When the reading of the ledger began, by the monotonic clock. */
  readAtMs: number;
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
export const isInProcess = (lease: LeaseEntry) =>
  lease.takenBy !== 'spawn' && lease.attached.length === 0 && !lease.external;

export const hasCardToItself = ({ reservation, workersPerDevice }: Claim) =>
  reservation.kind === 'unsized' && workersPerDevice === 1;

/** The most that a job which keeps to its word can use. */
export const ceilingOf = (claim: Claim) =>
  hasCardToItself(claim) ? Infinity : reservedBytes(claim.reservation) || Infinity;

/** Higher priority first, then arrival. */
export function inQueueOrder(waiters: Waiter[]): Waiter[] {
  return waiters.toSorted(
    (a, b) =>
      b.priority - a.priority || a.since.clockMs - b.since.clockMs || a.serial - b.serial || (a.id < b.id ? -1 : 1),
  );
}
