// From a request to a waiter, and from a waiter to a lease.
import { userInfo } from 'node:os';
import { pidNamespace } from '../probe/process-tree';
import { printable } from '../text/printable';
import type { Account } from './accounting';
import type { LeaseEntry, Waiter } from './entries';
import type { CheckedRequest, PoolSettings } from './options';
import type { Unit } from './units';

const DEFAULT_BACKFILL_MS = 30_000;

let serial = 0;
let user: string | null | undefined;

/** 100 bits. An id needs to be unique, not secret, and node:crypto is slow to load. */
export function newId(): string {
  const half = () =>
    Math.floor(Math.random() * 2 ** 50)
      .toString(32)
      .padStart(10, '0');
  return half() + half();
}

function userName(): string | null {
  try {
    user ??= userInfo().username;
  } catch {
    user = process.getuid ? `uid ${process.getuid()}` : null; // a container's user often has no name
  }
  return user;
}

const finiteOrNull = (limit: number | undefined) => (limit === undefined || limit === Infinity ? null : limit);

export function newWaiter(poolId: string, settings: PoolSettings, request: CheckedRequest, units: Unit[]): Waiter {
  const sized = request.vram !== undefined;
  return {
    id: newId(),
    poolId,
    label: request.label ? printable(request.label) : null,
    user: userName(),
    pid: process.pid,
    pidNamespace: pidNamespace(),
    vramBytes: request.vram ?? settings.minFree ?? 0,
    workersPerDevice: finiteOrNull(settings.workersPerDevice ?? (sized ? Infinity : 1)),
    resident: request.resident ?? false,
    parentId: process.env.VRAMKIT_LEASE?.slice(0, 64) || null,
    sinceMs: Date.now(),
    priority: request.priority ?? 0,
    serial: serial++,
    sized,
    gpus: request.gpus ?? 1,
    devices: units.map(({ key }) => key),
    marginBytes: settings.margin ?? 0,
    backfillMs: Math.min(settings.backfillMs ?? DEFAULT_BACKFILL_MS, Number.MAX_SAFE_INTEGER),
    maxWorkers: finiteOrNull(settings.maxWorkers),
  };
}

export function newLease(waiter: Waiter, units: Unit[], accounts: Map<string, Account>, spawned: boolean): LeaseEntry {
  const { priority, serial, sized, gpus, devices, marginBytes, backfillMs, maxWorkers, ...claim } = waiter;
  const holdings = units.flatMap(({ key, bank }) => {
    const account = accounts.get(bank);
    return account ? { device: key, bank, ...account.baseline } : [];
  });
  return { ...claim, sinceMs: Date.now(), holdings, spawned, attached: [], allocated: false };
}
