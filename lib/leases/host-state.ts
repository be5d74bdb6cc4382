// Combines one reading of the ledger and one of the driver into a `HostState`, which is all that a decision needs.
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

/** The process that reads the host, with the system calls that it needs. Tests replace those calls. */
export interface Observer extends Requester {
  clock(): Moment;
  processTable(): ProcessTable;
  /** The leases that this process has released lately, and whose memory it may have kept. */
  releases: Set<Release>;
  /** For how long after its grant the whole size of an unmeasured lease is kept free. */
  settleMs: number;
  /** Whether the cards use Windows' driver. That includes WSL2. */
  hasWindowsDriver: boolean;
}

/**
 * On a Windows desktop, a rise in a card's usage may be a browser's, so for this long we do not credit it to a new
 * lease.
 */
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

/**
 * The newest stored floor, or undefined if that has been lost. An older floor is not safe to use, because it may lack
 * memory that processes have kept since.
 */
function newestFloor({ floors, leases }: Entries, memoryId: string): Floor | undefined {
  const floor = floors.find((each) => each.memoryId === memoryId);
  return floor && leases.every((lease) => (holdingOn(lease, memoryId)?.floorAtMs ?? 0) <= floor.atMs)
    ? floor
    : undefined;
}

/**
 * Works out the sum for every device. Read `entries` before you begin `snapshot`. In that order, a lease that ends or
 * allocates in between is counted twice, which is safe, and is never missed.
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
      // Keep one leftover for each ended lease. Two processes may each have written a leftover for the same dead
      // holder.
      leftovers: [...new Map(leftovers.map((leftover) => [leftover.leaseId, leftover])).values()],
      releases: [...observer.releases].filter((release) => release.memoryId === memoryId),
      nesting,
      observer,
      now,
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

/**
 * Reads the host without taking the lock, for a caller that grants nothing. `waiters: false` skips reading the queue.
 */
export async function readHost(
  { ledger, probe, observer }: Host,
  { waiters = true, ...options }: SnapshotOptions & { waiters?: boolean } = {},
): Promise<HostState> {
  const entries = ledger.read({ waiters });
  return hostState(entries, await probe.snapshot({ ...options, fresh: true }), observer);
}
