// One reading of the ledger and the driver together: all that a decision needs.
import { release } from 'node:os';
import { admissibleProcesses } from '../probe/counter-trust';
import type { Probe, Snapshot, SnapshotOptions } from '../probe/types';
import { type ProcessTable, pidNamespace, processTable } from '../process/index';
import { computeAccount } from './decide/account';
import type { HostState } from './decide/state';
import type { Ledger } from './ledger/ledger';
import { leasableDevices } from './model/devices';
import { type Entries, type Floor, holdingOn, type Requester } from './model/entries';
import { Nesting } from './model/nesting';
import { type Moment, readClock } from './model/time';
import type { Release } from './usage/card-level';
import { describeProcesses } from './usage/listed-processes';

/** The process that reads, and all that it asks of the system. */
export interface Observer extends Requester {
  clock(): Moment;
  processTable(): ProcessTable;
  /** Its latest releases that may have raised the floor. */
  releases: Set<Release>;
  /** For how long an unmeasured lease is held back in full. */
  settleMs: number;
  /** Whether the cards are run by Windows' driver, as they are under WSL2 too. */
  hasWindowsDriver: boolean;
}

/** On a Windows desktop, what grew on the card may be a browser. */
const WINDOWS_SETTLE_MS = 60_000;

export function thisProcess(settleMs?: number): Observer {
  const hasWindowsDriver = process.platform === 'win32' || /microsoft/i.test(release());
  return {
    pid: process.pid,
    pidNamespace: pidNamespace(),
    clock: readClock,
    processTable,
    releases: new Set(),
    settleMs: settleMs ?? (hasWindowsDriver ? WINDOWS_SETTLE_MS : 0),
    hasWindowsDriver,
  };
}

/** Undefined if the newest has been lost. An older one may lack what processes have kept since. */
function newestFloor({ floors, leases }: Entries, memoryId: string): Floor | undefined {
  const floor = floors.find((each) => each.memoryId === memoryId);
  return floor && leases.every((lease) => (holdingOn(lease, memoryId)?.floorAtMs ?? 0) <= floor.atMs)
    ? floor
    : undefined;
}

/**
 * `entries` must be read before `snapshot` is begun: a lease that ends or allocates in between then counts twice,
 * never not at all.
 */
export function hostState(entries: Entries, snapshot: Snapshot, observer: Observer): HostState {
  const devices = leasableDevices(snapshot);
  const now = observer.clock();
  const nesting = new Nesting(entries.leases);
  const table = observer.processTable();
  const liveIds = new Set(entries.leases.map(({ id }) => id));

  const accounts: HostState['accounts'] = new Map();
  for (const { memoryId, device } of devices) {
    if (!device.memory || accounts.has(memoryId)) continue;
    const listed = devices.flatMap((each) => (each.memoryId === memoryId ? admissibleProcesses(each.device) : []));
    const distinct = [...new Map(listed.map((each) => [each.pid, each])).values()];
    const leftovers = entries.leftovers.filter((each) => each.memoryId === memoryId && !liveIds.has(each.leaseId));
    const view = {
      memoryId,
      unified: device.unifiedMemory,
      processes: describeProcesses(distinct, entries.leases, observer.pidNamespace, table),
      stored: newestFloor(entries, memoryId),
      // A leftover is written just before its lease is removed, and two readers may each write one for a dead holder.
      leftovers: [...new Map(leftovers.map((leftover) => [leftover.leaseId, leftover])).values()],
      releases: [...observer.releases].filter(({ level }) => level.memoryId === memoryId),
      nesting,
      observer,
      now,
      settleMs: observer.settleMs,
    };
    accounts.set(memoryId, computeAccount(device.memory, view, entries.readAtMs));
  }
  return { snapshot, entries, nesting, devices, accounts, now, observer };
}

export interface Host {
  ledger: Ledger;
  probe: Probe;
  observer: Observer;
}

/** For one who only looks, and so takes no lock. Without `waiters` the queue is not read. */
export async function readHost(
  { ledger, probe, observer }: Host,
  { waiters = true, ...options }: SnapshotOptions & { waiters?: boolean } = {},
): Promise<HostState> {
  const entries = ledger.read({ waiters });
  return hostState(entries, await probe.snapshot({ ...options, fresh: true }), observer);
}
