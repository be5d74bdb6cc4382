// Builds the ledger's entries: a waiter from a request, a lease from a waiter, and a resized lease from a lease.
import { userInfo } from 'node:os';
import { lineage, processTable } from '../../process/index';
import { printable } from '../../text/printable';
import type { HostState } from '../decide/state';
import type { Observer } from '../host-state';
import type { LeasableDevice } from '../model/devices';
import { askedSize, type LeaseEntry, type Margin, type Waiter } from '../model/entries';
import { newId } from '../model/id';
import { type Amount, reservedBytes, revised } from '../model/reservation';
import type { Moment } from '../model/time';
import type { CheckedRequest, PoolSettings } from '../options';
import { holderBytesUnder } from '../sum/measured';
import { LEASE_VARIABLE } from '../usage/listed-processes';

const DEFAULT_BACKFILL_MS = 30_000;
const MOST_NESTED = 100;

let serial = 0;
let user: string | null | undefined;
let callers: number[] | undefined;

function userName(): string | null {
  try {
    user ??= userInfo().username;
  } catch {
    user = process.getuid ? `uid ${process.getuid()}` : null; // a container's user often has no name
  }
  return user;
}

/** The fields of a waiter that say who made the request, and in what context. */
export type Origin = Pick<
  Waiter,
  'poolId' | 'jobId' | 'takenBy' | 'parentId' | 'outerIds' | 'enclosingIds' | 'blockedIds' | 'callerPids' | 'eviction'
>;

/** The leases that this process runs under, according to its environment. */
export const inheritedLeases = (): Pick<Waiter, 'parentId' | 'outerIds'> => ({
  parentId: process.env[LEASE_VARIABLE]?.slice(0, 64) || null,
  outerIds: process.env.VRAMKIT_OUTER_LEASES?.match(/\w{1,64}/g)?.slice(0, MOST_NESTED) ?? [],
});

/** The pids of this process and its ancestors. */
export function callerPids(): number[] {
  try {
    callers ??= [process.pid, ...lineage(process.ppid, processTable()).map(({ pid }) => pid)];
  } catch {} // We may be out of file descriptors. The next request tries again.
  return callers ?? [process.pid];
}

const finiteOrNull = (limit: number | undefined) => (limit === undefined || limit === Infinity ? null : limit);

/** The fields of a waiter that follow from its size. */
export function sizeFields(vram: number | undefined, settings: PoolSettings) {
  const amount: Amount =
    vram === undefined ? { kind: 'unsized', minFreeBytes: settings.minFree ?? null } : { kind: 'sized', bytes: vram };
  const workersPerDevice = finiteOrNull(settings.workersPerDevice ?? (vram === undefined ? 1 : Infinity));
  return { amount, workersPerDevice };
}

/** The margin of a pool's requests. */
export function poolMargin({ margin }: PoolSettings, { hasWindowsDriver }: Observer): Margin {
  return { marginBytes: margin ?? 0, hasWindowsMargin: margin === undefined && hasWindowsDriver };
}

export function newWaiter(
  request: CheckedRequest,
  devices: LeasableDevice[],
  origin: Origin,
  settings: PoolSettings,
  observer: Observer,
): Waiter {
  const { pid, pidNamespace, clock } = observer;
  const { marginBytes, hasWindowsMargin } = poolMargin(settings, observer);
  const { amount, workersPerDevice } = sizeFields(request.vram === 'auto' ? undefined : request.vram, settings);
  return {
    id: newId(),
    ...origin,
    label: request.label ? printable(request.label) : null,
    user: userName(),
    pid,
    pidNamespace,
    // Keep the spread last. Put first, it makes V8 give each object its own hidden class, which slows down a long
    // queue.
    reservation: { state: 'waiting', revision: 0, ...amount },
    workersPerDevice,
    resident: request.resident ?? false,
    since: clock(),
    priority: request.priority ?? 0,
    serial: serial++,
    gpus: request.gpus ?? 1,
    devices: devices.map(({ id }) => id),
    placement: request.placement ?? settings.placement ?? 'pack',
    growth: null,
    asks: [],
    marginBytes,
    hasWindowsMargin,
    backfillMs: Math.min(settings.backfillMs ?? DEFAULT_BACKFILL_MS, Number.MAX_SAFE_INTEGER),
    maxWorkers: finiteOrNull(settings.maxWorkers),
  };
}

export function newLease(waiter: Waiter, granted: LeasableDevice[], state: HostState): LeaseEntry {
  const { serial, gpus, devices, marginBytes, hasWindowsMargin, backfillMs, maxWorkers, ...rest } = waiter;
  const { placement, growth, asks, enclosingIds, blockedIds, callerPids, ...claim } = rest;
  const parent = state.nesting.parentOf(waiter);
  const holdings = granted.flatMap(({ id: deviceId, memoryId }) => {
    const account = state.accounts.get(memoryId);
    if (!account) return [];
    const holderBytes = holderBytesUnder(parent, account.view);
    return { deviceId, memoryId, holderBytes, floorAtMs: 0, markedBytes: null, report: null };
  });
  return {
    ...claim,
    reservation: { ...claim.reservation, state: 'granted' },
    since: state.now,
    holdings,
    attached: [],
    leftBehind: false,
    holder: 'awake',
    settled: false,
    external: false,
    isOtherVersion: false,
    idleSince: null,
    askedBytes: null,
  };
}

/**
 * A copy of the lease with another size. A lease that had no size had its card to itself, and now shares the card like
 * any sized lease. If `askedBytes` is less than `bytes`, the difference is what the guard has added.
 */
export function resizedLease(
  lease: LeaseEntry,
  bytes: number,
  workersPerDevice: number | null,
  askedBytes = bytes,
): LeaseEntry {
  const reservation = revised(lease.reservation, { kind: 'sized', bytes });
  return { ...lease, workersPerDevice, reservation, askedBytes: askedBytes < bytes ? askedBytes : null };
}

/**
 * A copy of the lease, grown by the guard. It forgets the usage recorded at `markAllocated`, since the job may now keep
 * more.
 */
export function guardedLease(lease: LeaseEntry, bytes: number): LeaseEntry {
  const holdings = lease.holdings.map((holding) => ({ ...holding, markedBytes: null }));
  return resizedLease({ ...lease, holdings }, bytes, lease.workersPerDevice, askedSize(lease));
}

/** A copy of the lease as it is once the request to enlarge it has been granted. */
export function grownLease(
  lease: LeaseEntry | undefined,
  { growth, workersPerDevice }: Waiter,
): LeaseEntry | undefined {
  if (!lease || !growth) return undefined;
  // The guard may have grown the lease past the requested size while the request waited.
  const bytes = Math.max(growth.toBytes, lease.askedBytes === null ? 0 : reservedBytes(lease.reservation));
  const grown = resizedLease(lease, bytes, workersPerDevice, growth.toBytes);
  // The job may now allocate more, so an earlier `markAllocated` no longer applies.
  return { ...grown, reservation: { ...grown.reservation, state: 'granted' } };
}

/** Builds the request to enlarge `lease`. `first` is the request to which the lease was originally granted. */
export function growthWaiter(
  first: Waiter,
  lease: LeaseEntry,
  toBytes: number,
  settings: PoolSettings,
  since: Moment,
): Waiter {
  const { workersPerDevice } = sizeFields(toBytes, settings);
  return {
    ...first,
    id: newId(),
    reservation: {
      kind: 'sized',
      bytes: Math.max(0, toBytes - reservedBytes(lease.reservation)),
      state: 'waiting',
      revision: 0,
    },
    workersPerDevice,
    since,
    serial: serial++,
    gpus: lease.holdings.length,
    devices: lease.holdings.map(({ deviceId }) => deviceId),
    maxWorkers: null,
    eviction: null,
    growth: { leaseId: lease.id, toBytes },
    blockedIds: [],
    asks: [],
  };
}
