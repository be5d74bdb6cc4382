// The entries of the ledger, the record of leases and waiting requests that a host's processes share, as plain data.
// ledger/format.ts writes them as JSON and reads them back. docs/architecture.md explains the terms of the sum, such as
// "floor", "group" and "outsider".
import type { ProcessId } from '../../process/index';
import { type Reservation, reservedBytes } from './reservation';
import type { Moment } from './time';

/** A process that uses the ledger. Its pid means something only within `pidNamespace`. */
export interface Requester {
  pid: number;
  pidNamespace: string;
}

/** The fields that a request has both while it waits (`Waiter`) and once it is granted (`LeaseEntry`). */
export interface Claim extends Requester {
  id: string;
  poolId: string;
  label: string | null;
  /** The job's id in `vramkit jobs`. Null unless the request is from `vramkit run`. */
  jobId: string | null;
  user: string | null;
  reservation: Reservation;
  workersPerDevice: number | null;
  resident: boolean;
  /**
   * The call that made the request. With `spawn`, the lease is for a command, so the requester's own memory never
   * counts.
   */
  takenBy: 'acquire' | 'use' | 'spawn';
  priority: number;
  /** When the lease can be asked to give up its memory. Null if it never can. */
  eviction: Eviction | null;
  /** The lease that this request is nested in, and whose memory it draws on. */
  parentId: string | null;
  /** The leases that the parent is nested in, nearest first. If the parent ends, the nearest live one replaces it. */
  outerIds: string[];
  /** When the request began to wait, or when the lease was granted. */
  since: Moment;
}

/** When a lease's holder agrees to give up its memory to a waiting request. */
export interface Eviction {
  /**
   * `idle`: while the lease is idle, for a request of the same or a higher priority. `wanted`: the same, but a busy
   * lease also finishes its work and becomes idle for a request that has waited long. `outranked`: at any time, for a
   * request of strictly higher priority.
   */
  when: 'idle' | 'wanted' | 'outranked';
  /** How long the holder has to give the memory up, before another lease is asked instead. */
  answerMs: number;
  /** A `cold` lease has long been idle, and a `leaving` one is being unloaded. Both give way to any priority. */
  stage?: 'cold' | 'leaving';
}

/** A waiter's demand that one lease give up its memory. */
export interface Ask {
  leaseId: string;
  since: Moment;
  /** The demand is over: the lease has ended, or it did not answer in time and other leases are asked instead. */
  closed: boolean;
}

/** The memory that a request must leave free on each of its cards. */
export interface Margin {
  /** The margin that the user gave, or 0. */
  marginBytes: number;
  /** True on Windows and WSL2 when the user gave no margin. The margin is then worked out from each card's size. */
  hasWindowsMargin: boolean;
}

export interface Waiter extends Claim, Margin {
  /** Orders requests that one process made at the same instant. */
  serial: number;
  gpus: number;
  /** The ids of the devices that the request may be given. */
  devices: string[];
  backfillMs: number;
  maxWorkers: number | null;
  placement: 'pack' | 'spread';
  /** Set if the request is to enlarge an existing lease. `reservation` is then only the increase. */
  growth: { leaseId: string; toBytes: number } | null;
  asks: Ask[];
  /** The leases of the `pool.use` calls from inside which this request was made. */
  enclosingIds: string[];
  /** The leases of the models whose calls wait for this request. None of them can end before it is granted or refused. */
  blockedIds: string[];
  /** The requesting process and its ancestors, any of which may be blocked until this request is granted. */
  callerPids: number[];
}

/**
 * A lease's usage as its holder measured it. Processes in other PID namespaces cannot see the job's processes, so they
 * use this instead.
 */
export interface Report {
  /** The leases that `usedBytes` covers: this lease, and any others of the same process. */
  leaseIds: string[];
  usedBytes: number;
  /** The whole card's usage in the same reading. Once that changes, the report is out of date. */
  cardUsedBytes: number;
}

/** The part of a lease that is on one device. */
export interface Holding {
  deviceId: string;
  memoryId: string;
  /**
   * What the holder and its children had on the device before the first of their leases there, which is no lease's
   * memory. Null if the driver gave no size.
   */
  holderBytes: number | null;
  /**
   * The `atMs` of the floor on which the lease was last granted or enlarged. A process that finds only older floors
   * knows that the newest has been lost.
   */
  floorAtMs: number;
  /** The most memory that the job can have had when `markAllocated` was called. Null if that is not known. */
  markedBytes: number | null;
  report: Report | null;
}

export interface LeaseEntry extends Claim {
  holdings: Holding[];
  attached: ProcessId[];
  /** The lease's command has exited, and `attached` now lists the processes that the command left running. */
  leftBehind: boolean;
  /**
   * The state of the process that holds the lease, as found when the ledger was read. This field is not stored. A
   * holder whose event loop is blocked looks `suspended`. If the holder is `gone`, it has died or exited, and a keeper
   * process holds the lease for the job.
   */
  holder: 'awake' | 'suspended' | 'gone';
  /** The holder has said that the job has finished loading, so `settleMs` no longer applies to the lease. */
  settled: boolean;
  /** Its memory is in a program that its holder did not start, such as Ollama or a container. */
  external: boolean;
  /**
   * Another version of vramkit holds the lease. That version counts memory differently, so we never share its cards.
   */
  isOtherVersion: boolean;
  /** When the lease was marked as idle. Null while it is busy. */
  idleSince: Moment | null;
  /** The size that the user asked for, while the guard has made the reservation larger than that. Otherwise null. */
  askedBytes: number | null;
}

/** What a lease reserves on each device, including what the guard has temporarily added. */
export const reservedSize = ({ reservation }: LeaseEntry) => reservedBytes(reservation);

/** The size that the user asked for, without what the guard has temporarily added. */
export const askedSize = ({ askedBytes, reservation }: LeaseEntry) => askedBytes ?? reservedBytes(reservation);

/**
 * Whether `markAllocated` is in effect, so that the lease's unused memory is available to others. It is not in effect
 * while the guard lets the job exceed its size.
 */
export const isMarked = ({ reservation, askedBytes }: LeaseEntry) =>
  reservation.state === 'allocated' && askedBytes === null;

export const isOtherVersion = (claim: Claim | LeaseEntry) => 'isOtherVersion' in claim && claim.isOtherVersion;

export const holdingOn = ({ holdings }: LeaseEntry, memoryId: string) =>
  holdings.find((each) => each.memoryId === memoryId);

/**
 * The usage that the holder last reported for this lease alone, or 0. Even an outdated report shows that a job has
 * outgrown its size.
 */
function lastReported(lease: LeaseEntry, memoryId: string): number {
  const report = holdingOn(lease, memoryId)?.report;
  return report?.leaseIds.length === 1 ? report.usedBytes : 0;
}

/** The most memory that we assume an unmeasured lease to have: its size, or its last known usage if that is more. */
export function mostTakenBy(lease: LeaseEntry, memoryId: string): number {
  const markedBytes = isMarked(lease) ? holdingOn(lease, memoryId)?.markedBytes : null;
  return Math.max(lastReported(lease, memoryId), markedBytes ?? ceilingOf(lease));
}

/**
 * The size that the sum keeps free for a lease. It is 0 after `markAllocated`, and for a lease that reserves nothing.
 */
export function heldSize(lease: LeaseEntry, memoryId: string, isMeasured: boolean): number {
  if (isMarked(lease) || reservedSize(lease) === 0) return 0;
  return Math.max(reservedSize(lease), isMeasured ? 0 : lastReported(lease, memoryId));
}

export const withHolding = (lease: LeaseEntry, memoryId: string, change: Partial<Holding>): LeaseEntry => ({
  ...lease,
  holdings: lease.holdings.map((holding) => (holding.memoryId === memoryId ? { ...holding, ...change } : holding)),
});

/** Memory that may still be in use although its lease has ended. The times are by the monotonic clock. */
export interface Leftover {
  /**
   * `returning`: the job's processes have exited, and the driver is about to reclaim the memory. `kept`: a process that
   * may have the memory is still running.
   */
  state: 'returning' | 'kept';
  leaseId: string;
  memoryId: string;
  /** An upper bound on the memory. */
  bytes: number;
  grantedAtMs: number;
  endedAtMs: number;
}

/** A process that the driver lists, and the part of its memory that is under no lease. */
export interface Outsider extends Requester {
  bytes: number;
}

/**
 * How much of a device's memory was in use under no lease, as some process last worked it out. The floor proper is the
 * part of that for which the driver lists no process. The times are by the monotonic clock.
 */
export interface Floor {
  memoryId: string;
  /** When that process began to read the ledger. The floor with the latest time is the valid floor. */
  atMs: number;
  /**
   * All memory under no lease: the floor plus the listed outsiders. Unlike either part, it is the same in every PID
   * namespace.
   */
  outsideBytes: number;
  /** The processes without a lease that are part of `outsideBytes`, as last listed from each PID namespace. */
  outsiders: Outsider[];
  /** What `outsideBytes` is expected to fall back to once the card's leases have ended. See sum/drained.ts. */
  calmBytes: number;
  /** The leftovers that this floor already accounts for, by lease id, with the bytes that each can still have. */
  leftoverBytes: Map<string, number>;
  /** The latest grant time among the ended leases that this floor accounts for. */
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

/**
 * How long after a process exits the driver may still be reclaiming its memory. Drivers have been seen to take 1.5 s.
 */
export const RETURN_MS = 4000;
/**
 * Figures that differ by less than this count as equal, because each process costs a card some MiB more than is listed.
 */
export const NOISE_BYTES = 64 * 1024 ** 2;

export const MOST_WAITERS = 10_000;
export const MOST_ATTACHED = 1000;
export const LONGEST_LABEL = 200;

export const sum = <T>(items: readonly T[], value: (item: T) => number) =>
  items.reduce((total, item) => total + value(item), 0);

export const isSameProcess = (a: Requester, b: Requester) => a.pid === b.pid && a.pidNamespace === b.pidNamespace;

/** Whether the lease is for work inside its holder's own process, and not for another program. */
export const isInProcess = (lease: LeaseEntry) =>
  lease.takenBy !== 'spawn' && lease.attached.length === 0 && !lease.external;

export const hasCardToItself = ({ reservation, workersPerDevice }: Claim) =>
  reservation.kind === 'unsized' && workersPerDevice === 1;

/** The most memory that a job can use if it keeps to its reservation. Infinity if it has no size, or a size of 0. */
export const ceilingOf = (claim: Claim) =>
  hasCardToItself(claim) ? Infinity : reservedBytes(claim.reservation) || Infinity;

/** Higher priority first, then arrival. */
export function inQueueOrder(waiters: Waiter[]): Waiter[] {
  return waiters.toSorted(
    (a, b) =>
      b.priority - a.priority || a.since.clockMs - b.since.clockMs || a.serial - b.serial || (a.id < b.id ? -1 : 1),
  );
}
