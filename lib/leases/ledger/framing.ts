// The parts of the ledger's files that surround the entries: the header, and the summary line that other versions of
// vramkit read. docs/ledger.md describes both.
import { createHash } from 'node:crypto';
import type { LeaseEntry } from '../model/entries';

/**
 * Where a lease's current record is in its file. The digest lets a reader check that the record did not change as it
 * was read.
 */
export interface Extent {
  at: number;
  bytes: number;
  digest: string;
}

export interface Header {
  /** When the writer last showed that it was running, by the monotonic clock. NaN if the header does not say. */
  clockMs: number;
  /** Identifies the system that the writer ran on. Only a lease's file has this field. */
  system?: string;
  record?: Extent;
}

/** No header is longer than this. */
export const HEADER_BYTES = 256;

export const digestOf = (content: Buffer | string) => createHash('sha256').update(content).digest('hex').slice(0, 16);

/** Numbers are padded to a fixed width, so that a line can be rewritten in place. */
const padded = (value: number) => String(Math.ceil(value)).padStart(16);

export const journalHeader = (clockMs: number) => `{"version":1,"clockMs":${padded(clockMs)}}\n`;

export const leaseHeader = (clockMs: number, system: string, { at, bytes, digest }: Extent) =>
  `{"version":2,"clockMs":${padded(clockMs)},"system":"${system}",` +
  `"at":${padded(at)},"bytes":${padded(bytes)},"digest":"${digest}"}\n`;

const CLOCK = /^[^\n]*"clockMs": *(\d+)/;
const LEASE_HEADER = /^\{"version":2,[^,]*,"system":"(\w+)","at":([ \d]{16}),"bytes":([ \d]{16}),"digest":"(\w+)"/;

export function parseHeader(text: string): Header {
  const clockMs = Number(CLOCK.exec(text)?.[1]);
  const [, system, at, bytes, digest] = LEASE_HEADER.exec(text) ?? [];
  return digest ? { clockMs, system, record: { at: Number(at), bytes: Number(bytes), digest } } : { clockMs };
}

/**
 * A lease in the format of version 1, for older vramkits that cannot read its record. They may never notice a change to
 * it, so `workersPerDevice: 1` keeps them off the lease's cards altogether. They need `vramBytes` only for nested
 * requests.
 */
export function summaryLine(lease: LeaseEntry, vramBytes: number): string {
  const { id, poolId, label, user, pid, pidNamespace, resident, parentId, outerIds, since } = lease;
  const holdings = lease.holdings.map(({ deviceId, memoryId }) => {
    return { device: deviceId, bank: memoryId, outsideBytes: 0, unexplainedBytes: 0, holderBytes: null };
  });
  const claim = { id, poolId, label, user, pid, pidNamespace, resident, parentId, outerIds, holdings };
  const times = { sinceMs: since.wallMs, clockMs: since.clockMs };
  const terms = { workersPerDevice: 1, spawned: lease.takenBy === 'spawn', attached: [], allocated: false };
  return `{"lease":{"vramBytes":${padded(vramBytes)},${JSON.stringify({ ...claim, ...times, ...terms }).slice(1)}}\n`;
}
