// What surrounds the entries in the ledger's files: the header, and the line that other versions of vramkit read.
// docs/ledger.md describes both.
import { createHash } from 'node:crypto';
import type { LeaseEntry } from '../model/entries';

/** Where in its file a lease's current record lies. The digest shows a reader that it got that record whole. */
export interface Extent {
  at: number;
  bytes: number;
  digest: string;
}

export interface Header {
  /** When its writer was last awake, by the monotonic clock. NaN if it does not say. */
  clockMs: number;
  /** Which system its writer ran on. Only a lease's file says so. */
  system?: string;
  record?: Extent;
}

/** No header is longer than this. */
export const HEADER_BYTES = 256;

export const digestOf = (content: Buffer | string) => createHash('sha256').update(content).digest('hex').slice(0, 16);

/** Numbers are padded to one width, so that a line can be written again in place. */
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
 * A lease as version 1 spells it, for readers that cannot follow its record. They may never see it change, so it
 * closes its cards to them with `workersPerDevice: 1`. They need `vramBytes` only for requests made under the lease.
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
