// The ledger's files are JSON, one value a line. docs/ledger.md describes them.
//
// A later version may add fields and kinds of line. One that changes a meaning must rename the field. So every version
// counts every other's entries, and the stored names are not always the model's.
import type { ProcessId } from '../../process/index';
import {
  type Baseline,
  type Claim,
  type Eviction,
  type LeaseEntry,
  type Leftover,
  MOST_ATTACHED,
  MOST_WAITERS,
  type Waiter,
} from '../model/entries';
import { type Amount, type Reservation, reservedBytes } from '../model/reservation';
import type { Moment } from '../model/time';
import { amount, count, flag, list, optional, orNull, record, shape, signed, text } from './fields';

const MOST_DEVICES = 256;
const MOST_CALLERS = 100;

/** What one file has said so far. */
export interface Contents {
  lease?: LeaseEntry;
  waiters: Map<string, Waiter>;
  /** By `memoryId`. */
  leftovers: Map<string, Leftover>;
}

export const noContents = (): Contents => ({ waiters: new Map(), leftovers: new Map() });

/** The first line. Always of one length, so that a heartbeat can write it again in place. */
export const header = (clockMs: number) => `{"version":1,"clockMs":${String(Math.round(clockMs)).padStart(16)}}\n`;

export const clockIn = (firstBytes: string) => Number(/^[^\n]*"clockMs": *(\d+)/.exec(firstBytes)?.[1] ?? Number.NaN);

function storedClaim<T extends Claim>({ reservation, since, ...rest }: T) {
  return {
    ...rest,
    vramBytes: reservedBytes(reservation),
    sized: reservation.kind === 'sized',
    ...(reservation.kind === 'unsized' && { minFreeBytes: reservation.minFreeBytes }),
    revision: reservation.revision,
    sinceMs: since.wallMs,
    clockMs: since.clockMs,
  };
}

export function leaseLine(lease: LeaseEntry): object {
  const holdings = lease.holdings.map(({ deviceId, memoryId, ...baseline }) => ({
    device: deviceId,
    bank: memoryId,
    ...baseline,
  }));
  const [spawned, allocated] = [lease.takenBy === 'spawn', lease.reservation.state === 'allocated'];
  return { lease: { ...storedClaim(lease), holdings, spawned, allocated } };
}

export const waitLine = (waiter: Waiter): object => ({ wait: storedClaim(waiter) });
export const leaveLine = (id: string): object => ({ leave: id });
export const leftoverLine = (leftover: Leftover): object => ({ leftover });
export const clearLine = (memoryId: string): object => ({ clear: memoryId });

const readMoment = shape<Moment>({ wallMs: amount, clockMs: orNull(amount) });
const readEviction = shape<Eviction>({
  when: (value) => (value === 'wanted' || value === 'outranked' ? value : 'idle'),
  answerMs: amount,
});

const readStoredClaim = shape({
  id: text,
  poolId: text,
  label: orNull(text),
  user: orNull(text),
  pid: count,
  pidNamespace: text,
  workersPerDevice: orNull(count),
  resident: flag,
  parentId: orNull(text),
  vramBytes: amount,
  sized: optional(flag),
  minFreeBytes: optional(orNull(amount)),
  revision: optional(amount),
  takenBy: optional(text),
  priority: (value) => signed(value ?? 0),
  eviction: (value) => (value ? readEviction(value) : null),
  sinceMs: amount,
  clockMs: optional(orNull(amount)),
});

function readClaim(value: unknown, state: Reservation['state'], spawned = false): Claim {
  const {
    vramBytes,
    sized,
    minFreeBytes,
    revision = 0,
    takenBy,
    sinceMs,
    clockMs = null,
    ...rest
  } = readStoredClaim(value);
  const asked: Amount =
    (sized ?? vramBytes > 0)
      ? { kind: 'sized', bytes: vramBytes }
      : { kind: 'unsized', minFreeBytes: minFreeBytes === null && vramBytes === 0 ? null : vramBytes };
  return {
    ...rest,
    reservation: { ...asked, state, revision },
    takenBy: spawned || takenBy === 'spawn' ? 'spawn' : takenBy === 'use' ? 'use' : 'acquire',
    since: { wallMs: sinceMs, clockMs },
  };
}

const readProcess = shape<ProcessId>({ pid: count, startTicks: orNull(amount) });

const readStoredBaseline = shape({
  outsideBytes: signed,
  unexplainedBytes: signed,
  holderBytes: orNull(amount),
  floorBytes: optional(signed),
  parentBytes: optional(amount),
});

function readBaseline(value: unknown): Baseline {
  const { floorBytes, parentBytes = 0, ...rest } = readStoredBaseline(value);
  return { ...rest, floorBytes: floorBytes ?? rest.outsideBytes, parentBytes };
}

const readLeaseFields = shape({
  holdings: list((value) => {
    const { device, bank } = record(value);
    return { deviceId: text(device), memoryId: text(bank), ...readBaseline(value) };
  }, MOST_DEVICES),
  attached: list(readProcess, MOST_ATTACHED),
  idleSince: (value) => orNull(readMoment)(value ?? null),
  spawned: flag,
  allocated: flag,
});

function readLease(value: unknown): LeaseEntry {
  const { spawned, allocated, ...rest } = readLeaseFields(value);
  return { ...readClaim(value, allocated ? 'allocated' : 'granted', spawned), ...rest };
}

const readWaiterFields = shape({
  serial: amount,
  gpus: count,
  devices: list(text, MOST_DEVICES),
  marginBytes: amount,
  backfillMs: amount,
  maxWorkers: orNull(count),
  placement: (value): Waiter['placement'] => (value === 'spread' ? value : 'pack'),
  growth: (value) => orNull(shape({ leaseId: text, toBytes: amount }))(value ?? null),
  asks: (value) => list(shape({ leaseId: text, since: readMoment, closed: flag }), MOST_ATTACHED)(value ?? []),
  enclosingIds: (value) => list(text, MOST_CALLERS)(value ?? []),
  callerPids: (value) => list(count, MOST_CALLERS)(value ?? []),
});

const readLeftover = shape<Leftover>({
  state: (value) => (value === 'cached' || value === 'abandoned' ? value : 'returning'),
  memoryId: text,
  bytes: amount,
  pid: count,
  pidNamespace: text,
  endedAt: readMoment,
  grant: orNull(shape({ since: readMoment, baseline: readBaseline })),
  survivors: list(readProcess, MOST_ATTACHED),
});

/** Takes in one line of a file. Throws if it is damaged; passes over a kind of line that it does not know. */
export function applyLine(contents: Contents, json: string): void {
  if (json.trim() === '') return;
  const line = record(JSON.parse(json));
  const { lease, waiters, leftovers } = contents;
  if ('lease' in line) contents.lease = readLease(line.lease);
  else if ('attach' in line && lease) {
    contents.lease = { ...lease, attached: [...lease.attached, readProcess(line.attach)].slice(-MOST_ATTACHED) };
  } else if (line.allocated === true && lease) {
    contents.lease = { ...lease, reservation: { ...lease.reservation, state: 'allocated' } };
  } else if ('leave' in line) waiters.delete(text(line.leave));
  else if ('wait' in line) {
    const waiter = { ...readClaim(line.wait, 'waiting'), ...readWaiterFields(line.wait) };
    if (waiters.size < MOST_WAITERS || waiters.has(waiter.id)) waiters.set(waiter.id, waiter);
  } else if ('clear' in line) leftovers.delete(text(line.clear));
  else if ('leftover' in line) {
    const leftover = readLeftover(line.leftover);
    if (leftovers.size < MOST_DEVICES) leftovers.set(leftover.memoryId, leftover);
  }
}
