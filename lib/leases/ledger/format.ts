// The ledger's files are JSON, one value a line. docs/ledger.md describes them.
// A field that is read with `orElse` may be missing, and so may some that are `orNull`: vramkit 0.1 did not write them.
//
// A later version may add fields and kinds of line. One that changes a meaning must rename the field. So every version
// counts every other's entries, and the stored names are not always the model's.
import { boolean, type Check, orElse, orNull, record, stored } from '../../options/check';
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
import { amount, count, list, signed, text } from './fields';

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

export function leaseLine({ holder, ...lease }: LeaseEntry): object {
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

const readMoment: Check<Moment> = stored({ wallMs: amount, clockMs: orNull(amount) });
const readEviction: Check<Eviction> = stored({
  when: (value): Eviction['when'] => (value === 'wanted' || value === 'outranked' ? value : 'idle'),
  answerMs: amount,
});

const readStoredClaim = stored({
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
  vramBytes: amount,
  sized: orNull(boolean),
  minFreeBytes: orElse(orNull(amount), undefined),
  revision: orElse(amount, 0),
  takenBy: orNull(text),
  priority: orElse(signed, 0),
  eviction: orNull(readEviction),
  sinceMs: amount,
  clockMs: orNull(amount),
});

function readClaim(value: unknown, state: Reservation['state'], spawned = false): Claim {
  const { vramBytes, sized, minFreeBytes, revision, takenBy, sinceMs, clockMs, ...rest } = readStoredClaim(value, '');
  const asked: Amount =
    (sized ?? vramBytes > 0)
      ? { kind: 'sized', bytes: vramBytes }
      : { kind: 'unsized', minFreeBytes: minFreeBytes === null && vramBytes === 0 ? null : vramBytes };
  return {
    reservation: { state, revision, ...asked },
    takenBy: spawned || takenBy === 'spawn' ? 'spawn' : takenBy === 'use' ? 'use' : 'acquire',
    since: { wallMs: sinceMs, clockMs },
    ...rest,
  };
}

const readProcess: Check<ProcessId> = stored({ pid: count, startTicks: orNull(amount) });

const readStoredBaseline = stored({
  outsideBytes: signed,
  unexplainedBytes: signed,
  holderBytes: orNull(amount),
  floorBytes: orNull(signed),
  parentBytes: orElse(amount, 0),
});

function readBaseline(value: unknown, field: string): Baseline {
  const { floorBytes, ...rest } = readStoredBaseline(value, field);
  return { ...rest, floorBytes: floorBytes ?? rest.outsideBytes };
}

const readLeaseFields = stored({
  holdings: list((value, field) => {
    const { device, bank } = stored({ device: text, bank: text })(value, field);
    return { deviceId: device, memoryId: bank, ...readBaseline(value, field) };
  }, MOST_DEVICES),
  attached: list(readProcess, MOST_ATTACHED),
  leftBehind: orElse(boolean, false),
  idleSince: orNull(readMoment),
  askedBytes: orNull(amount),
  spawned: boolean,
  allocated: boolean,
});

function readLease(value: unknown): LeaseEntry {
  const { spawned, allocated, ...rest } = readLeaseFields(value, '');
  return { ...readClaim(value, allocated ? 'allocated' : 'granted', spawned), ...rest, holder: 'awake' };
}

const readWaiterFields = stored({
  serial: amount,
  gpus: count,
  devices: list(text, MOST_DEVICES),
  marginBytes: amount,
  hasWindowsMargin: orElse(boolean, false),
  backfillMs: amount,
  maxWorkers: orNull(count),
  placement: (value): Waiter['placement'] => (value === 'spread' ? value : 'pack'),
  growth: orNull(stored({ leaseId: text, toBytes: amount })),
  asks: orElse(list(stored({ leaseId: text, since: readMoment, closed: boolean }), MOST_ATTACHED), []),
  enclosingIds: orElse(list(text, MOST_CALLERS), []),
  callerPids: orElse(list(count, MOST_CALLERS), []),
});

const readLeftover: Check<Leftover> = stored({
  state: (value): Leftover['state'] => (value === 'cached' || value === 'abandoned' ? value : 'returning'),
  memoryId: text,
  bytes: amount,
  pid: count,
  pidNamespace: text,
  endedAt: readMoment,
  grant: orNull(stored({ since: readMoment, baseline: readBaseline })),
  survivors: list(readProcess, MOST_ATTACHED),
});

/** Takes in one line of a file. Throws if it is damaged; passes over a kind of line that it does not know. */
export function applyLine(contents: Contents, json: string): void {
  if (json.trim() === '') return;
  const line = record(JSON.parse(json), 'a line');
  const { lease, waiters, leftovers } = contents;
  if ('lease' in line) contents.lease = readLease(line.lease);
  else if ('attach' in line && lease) {
    contents.lease = {
      ...lease,
      attached: [...lease.attached, readProcess(line.attach, 'attach')].slice(-MOST_ATTACHED),
    };
  } else if (line.allocated === true && lease) {
    contents.lease = { ...lease, reservation: { ...lease.reservation, state: 'allocated' } };
  } else if ('leave' in line) waiters.delete(text(line.leave, 'leave'));
  else if ('wait' in line) {
    const waiter = Object.assign(readClaim(line.wait, 'waiting'), readWaiterFields(line.wait, ''));
    if (waiters.size < MOST_WAITERS || waiters.has(waiter.id)) waiters.set(waiter.id, waiter);
  } else if ('clear' in line) leftovers.delete(text(line.clear, 'clear'));
  else if ('leftover' in line) {
    const leftover = readLeftover(line.leftover, '');
    if (leftovers.size < MOST_DEVICES) leftovers.set(leftover.memoryId, leftover);
  }
}
