// Converts the ledger's entries to and from JSON. docs/ledger.md describes the files that hold them. A later version
// may add fields. To change a field's meaning, it must rename the field, so that we treat its leases as another
// version's.
import { boolean, type Check, orElse, orNull, record, stored } from '../../options/check';
import type { ProcessId } from '../../process/index';
import {
  type Claim,
  type Eviction,
  type Floor,
  type Holding,
  type LeaseEntry,
  MOST_ATTACHED,
  MOST_WAITERS,
  type Waiter,
} from '../model/entries';
import type { Reservation } from '../model/reservation';
import { type Moment, readClock } from '../model/time';
import { amount, count, list, signed, text } from './fields';

const MOST_DEVICES = 256;
const MOST_CALLERS = 100;

/** The entries that have been read from one file so far. */
export interface Contents {
  lease?: LeaseEntry;
  waiters: Map<string, Waiter>;
}

export const noContents = (): Contents => ({ waiters: new Map() });

export const leaseRecord = ({ holder, isOtherVersion, ...lease }: LeaseEntry): object => ({ held: lease });
export const waiterLine = (waiter: Waiter): object => ({ waiter });
export const leaveLine = (id: string): object => ({ leave: id });

export const floorRecord = ({ outsideBytes, outsiders, calmBytes, leftoverBytes, lastGrantMs }: Floor): object => ({
  outsideBytes,
  outsiders,
  calmBytes,
  leftoverBytes: Object.fromEntries(leftoverBytes),
  lastGrantMs,
});

const readMoment: Check<Moment> = stored({ wallMs: amount, clockMs: amount });
const readEviction: Check<Eviction> = stored({
  when: (value): Eviction['when'] => (value === 'wanted' || value === 'outranked' ? value : 'idle'),
  answerMs: amount,
  stage: (value): Eviction['stage'] => (value === 'cold' || value === 'leaving' ? value : undefined),
});

const readProcess: Check<ProcessId> = stored({ pid: count, startTicks: orNull(amount) });

function readReservation(value: unknown, field: string): Reservation {
  const { kind, state, revision } = stored({ kind: text, state: text, revision: amount })(value, field);
  const known = state === 'waiting' || state === 'allocated' ? state : 'granted';
  return kind === 'sized'
    ? { state: known, revision, kind, ...stored({ bytes: amount })(value, field) }
    : { state: known, revision, kind: 'unsized', ...stored({ minFreeBytes: orNull(amount) })(value, field) };
}

/** The fields that say whose request it is. Every version of vramkit writes them. */
const OWNER = {
  id: text,
  poolId: text,
  label: orNull(text),
  jobId: orNull(text),
  user: orNull(text),
  pid: count,
  pidNamespace: text,
  workersPerDevice: orNull(count),
  resident: boolean,
  parentId: orNull(text),
  outerIds: orElse(list(text, MOST_CALLERS), []),
};

const CLAIM = {
  ...OWNER,
  reservation: readReservation,
  takenBy: (value: unknown): Claim['takenBy'] => (value === 'spawn' || value === 'use' ? value : 'acquire'),
  priority: signed,
  eviction: orNull(readEviction),
  since: readMoment,
};

const readHolding: Check<Holding> = stored({
  deviceId: text,
  memoryId: text,
  holderBytes: orNull(amount),
  floorAtMs: amount,
  markedBytes: orNull(amount),
  report: orNull(stored({ leaseIds: list(text, MOST_ATTACHED), usedBytes: amount, cardUsedBytes: amount })),
});

const readLease = stored({
  ...CLAIM,
  holdings: list(readHolding, MOST_DEVICES),
  attached: list(readProcess, MOST_ATTACHED),
  leftBehind: boolean,
  settled: boolean,
  external: orElse(boolean, false),
  idleSince: orNull(readMoment),
  askedBytes: orNull(amount),
});

const readSummary = stored({
  ...OWNER,
  vramBytes: amount,
  sinceMs: amount,
  holdings: list(stored({ device: text, bank: text }), MOST_DEVICES),
});

/**
 * Reads the summary of another version's lease. It gives us only the owner, the cards, and the size that limits nested
 * requests.
 */
function readOtherVersion(value: unknown): LeaseEntry {
  const { vramBytes: bytes, sinceMs, holdings, ...owner } = readSummary(value, '');
  const now = readClock();
  const unknown = { holderBytes: null, floorAtMs: 0, markedBytes: null, report: null };
  return {
    ...owner,
    isOtherVersion: true,
    reservation: {
      state: 'granted',
      revision: 0,
      ...(bytes > 0 ? { kind: 'sized', bytes } : { kind: 'unsized', minFreeBytes: null }),
    },
    holdings: holdings.map(({ device, bank }) => ({ deviceId: device, memoryId: bank, ...unknown })),
    since: { wallMs: sinceMs, clockMs: Math.max(0, Math.round(now.clockMs - now.wallMs + sinceMs)) },
    takenBy: 'spawn',
    priority: 0,
    eviction: null,
    attached: [],
    leftBehind: false,
    holder: 'awake',
    settled: false,
    external: false,
    idleSince: null,
    askedBytes: null,
  };
}

const readWaiter: Check<Waiter> = stored({
  ...CLAIM,
  serial: amount,
  gpus: count,
  devices: list(text, MOST_DEVICES),
  marginBytes: amount,
  hasWindowsMargin: boolean,
  backfillMs: amount,
  maxWorkers: orNull(count),
  placement: (value): Waiter['placement'] => (value === 'spread' ? value : 'pack'),
  growth: orNull(stored({ leaseId: text, toBytes: amount })),
  asks: list(stored({ leaseId: text, since: readMoment, closed: boolean }), MOST_ATTACHED),
  enclosingIds: list(text, MOST_CALLERS),
  blockedIds: orElse(list(text, MOST_ATTACHED), []),
  callerPids: list(count, MOST_CALLERS),
});

const readAmounts: Check<Map<string, number>> = (value, field) =>
  new Map(Object.entries(record(value, field)).map(([key, bytes]) => [key, amount(bytes, field)]));

const readFloorFields = stored({
  outsideBytes: amount,
  outsiders: list(stored({ pid: count, pidNamespace: text, bytes: amount }), MOST_ATTACHED),
  calmBytes: amount,
  leftoverBytes: readAmounts,
  lastGrantMs: amount,
});

/** Reads a stored floor. Throws if it is damaged. */
export const readFloor = (value: unknown, memoryId: string, atMs: number): Floor => ({
  memoryId,
  atMs,
  ...readFloorFields(value, ''),
});

/** Reads a lease's record into `contents`. Throws if the record is damaged, or is another version's. */
export function applyRecord(contents: Contents, json: string): void {
  const { held } = record(JSON.parse(json), 'a record');
  contents.lease = { ...readLease(held, ''), holder: 'awake', isOtherVersion: false };
}

/**
 * Reads one line of a file into `contents`. Throws if the line is damaged, and ignores a kind of line that we do not
 * know.
 */
export function applyLine(contents: Contents, json: string): void {
  if (json.trim() === '') return;
  const line = record(JSON.parse(json), 'a line');
  const { waiters } = contents;
  if ('lease' in line) contents.lease = readOtherVersion(line.lease);
  else if ('leave' in line) waiters.delete(text(line.leave, 'leave'));
  else if ('waiter' in line) {
    const waiter = readWaiter(line.waiter, '');
    if (waiters.size < MOST_WAITERS || waiters.has(waiter.id)) waiters.set(waiter.id, waiter);
  }
}
