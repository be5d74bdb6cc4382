// The ledger's files are JSON, one value a line, and only ever appended to. Other users write them: check everything.
import { printable, shorten } from '../../text/printable';
import { type LeaseEntry, LONGEST_LABEL, MOST_ATTACHED, MOST_WAITERS, type Root, type Waiter } from '../entries';

/** A later version may add fields and kinds of line. One that changes a meaning must rename the field. */
export const HEADER = { version: 1 };

export type LeaseLine = { lease: LeaseEntry } | { attach: Root } | { allocated: true };
export type QueueLine = { wait: Waiter } | { leave: string };

/** What one file has said so far. */
export interface Contents {
  lease?: LeaseEntry;
  waiters: Map<string, Waiter>;
}

type Read<T> = (value: unknown) => T;

const MOST_DEVICES = 256;

const where =
  <T>(test: (value: unknown) => boolean): Read<T> =>
  (value) => {
    if (!test(value)) throw new Error('a field is missing or of the wrong kind');
    return value as T;
  };
const signed = where<number>((value) => typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER);
const amount = where<number>((value) => signed(value) >= 0);
const count = where<number>((value) => Number.isInteger(value) && signed(value) >= 1);
const flag = where<boolean>((value) => typeof value === 'boolean');
const string = where<string>((value) => typeof value === 'string');
const array = where<unknown[]>((value) => Array.isArray(value) && value.length <= MOST_ATTACHED);
const record = where<Record<string, unknown>>((value) => typeof value === 'object' && value !== null);
const text: Read<string> = (value) => printable(shorten(string(value), LONGEST_LABEL));
const orNull =
  <T>(read: Read<T>): Read<T | null> =>
  (value) =>
    value === null ? null : read(value);
const list =
  <T>(read: Read<T>, most: number): Read<T[]> =>
  (value) =>
    array(value).slice(0, most).map(read);
const shape =
  <T>(fields: { [K in keyof T]: Read<T[K]> }): Read<T> =>
  (value) => {
    const given = record(value);
    const result = {} as T;
    for (const key in fields) result[key] = fields[key](given[key]);
    return result;
  };

const CLAIM = {
  id: text,
  poolId: text,
  label: orNull(text),
  user: orNull(text),
  pid: count,
  pidNamespace: text,
  vramBytes: amount,
  workersPerDevice: orNull(count),
  resident: flag,
  parentId: orNull(text),
  sinceMs: amount,
};
const readRoot = shape<Root>({ pid: count, startTicks: orNull(amount) });
const readLease = shape<LeaseEntry>({
  ...CLAIM,
  holdings: list(
    shape({ device: text, bank: text, outsideBytes: signed, unexplainedBytes: signed, holderBytes: orNull(amount) }),
    MOST_DEVICES,
  ),
  spawned: flag,
  attached: list(readRoot, MOST_ATTACHED),
  allocated: flag,
});
const readWaiter = shape<Waiter>({
  ...CLAIM,
  priority: signed,
  serial: amount,
  sized: flag,
  gpus: count,
  devices: list(text, MOST_DEVICES),
  marginBytes: amount,
  backfillMs: amount,
  maxWorkers: orNull(count),
});

/** A lease after one more line. Entries are never changed in place: a reading in hand stays as it was read. */
export function amended(lease: LeaseEntry, line: LeaseLine): LeaseEntry {
  if ('attach' in line) return { ...lease, attached: [...lease.attached, line.attach].slice(-MOST_ATTACHED) };
  return 'allocated' in line ? { ...lease, allocated: true } : line.lease;
}

/** Takes in one line of a file. Throws if it is damaged; passes over a kind of line that it does not know. */
export function applyLine(contents: Contents, json: string): void {
  if (json.trim() === '') return;
  const line = record(JSON.parse(json));
  const { lease, waiters } = contents;
  if ('lease' in line) contents.lease = readLease(line.lease);
  else if ('attach' in line && lease) contents.lease = amended(lease, { attach: readRoot(line.attach) });
  else if (line.allocated === true && lease) contents.lease = amended(lease, { allocated: true });
  else if ('leave' in line) waiters.delete(text(line.leave));
  else if ('wait' in line && waiters.size < MOST_WAITERS) {
    const waiter = readWaiter(line.wait);
    waiters.set(waiter.id, waiter);
  }
}
