// One reading of the ledger and the driver together: all that a decision needs.
import { release } from 'node:os';
import { admissibleProcesses } from '../probe/counter-trust';
import type { Probe, Snapshot, SnapshotOptions } from '../probe/types';
import { type ProcessTable, pidNamespace, processTable } from '../process/index';
import { computeAccount } from './decide/accounting';
import type { HostState } from './decide/state';
import type { Ledger } from './ledger/ledger';
import { leasableDevices } from './model/devices';
import { type Entries, isSameProcess, type Requester } from './model/entries';
import { Nesting } from './model/nesting';
import { type Now, readClock } from './model/time';
import { describeProcesses } from './usage/listed-processes';

/** The process that reads, and all that it asks of the system. */
export interface Observer extends Requester {
  clock(): Now;
  processTable(): ProcessTable;
  /** How old a lease must be before memory that no process explains counts as its own. */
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
    settleMs: settleMs ?? (hasWindowsDriver ? WINDOWS_SETTLE_MS : 0),
    hasWindowsDriver,
  };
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
  const asksUnder = new Set<string | null>();
  for (const waiter of entries.waiters)
    if (waiter.parentId && isSameProcess(waiter, observer)) asksUnder.add(nesting.parentOf(waiter)?.id ?? null);

  const accounts: HostState['accounts'] = new Map();
  for (const { memoryId, device } of devices) {
    if (!device.memory || accounts.has(memoryId)) continue;
    const listed = devices.flatMap((each) => (each.memoryId === memoryId ? admissibleProcesses(each.device) : []));
    const distinct = [...new Map(listed.map((each) => [each.pid, each])).values()];
    const view = {
      memoryId,
      unified: device.unifiedMemory,
      processes: describeProcesses(distinct, entries.leases, observer.pidNamespace, table),
      leftovers: entries.leftovers.filter((leftover) => leftover.memoryId === memoryId),
      nesting,
      observer,
      now,
      settleMs: observer.settleMs,
    };
    accounts.set(memoryId, computeAccount(device.memory, view, asksUnder));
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
