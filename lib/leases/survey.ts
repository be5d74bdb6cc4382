// One reading of the ledger and the driver together: all that a decision needs.
import { release } from 'node:os';
import { pidNamespace } from '../probe/process-tree';
import type { Probe, Snapshot, SnapshotOptions } from '../probe/types';
import { type Account, settleAccounts } from './accounting';
import type { Entries } from './entries';
import type { Ledger } from './ledger/index';
import { findOwners } from './owners';
import { type Unit, unitsOf } from './units';

export interface Survey {
  snapshot: Snapshot;
  entries: Entries;
  units: Unit[];
  accounts: Map<string, Account>;
  nowMs: number;
}

/** On a Windows desktop, which WSL2 shares, what grew on the card may be a browser. */
export function defaultSettleMs(): number {
  return process.platform === 'win32' || /microsoft/i.test(release()) ? 60_000 : 0;
}

/** `entries` must be read before `snapshot` is begun: a lease that ends or allocates in between then counts twice, never not at all. */
export function survey(entries: Entries, snapshot: Snapshot, settleMs: number): Survey {
  const units = unitsOf(snapshot);
  const nowMs = Date.now();
  const owners = findOwners(
    units.flatMap(({ device }) => device.processes ?? []),
    entries.leases,
  );
  const view = { nowMs, pid: process.pid, pidNamespace: pidNamespace(), owners, settleMs };
  return { snapshot, entries, units, nowMs, accounts: settleAccounts(units, entries, view) };
}

/** A survey for one who only looks, and so takes no turn. */
export async function takeSurvey(
  ledger: Ledger,
  probe: Probe,
  settleMs: number,
  options?: SnapshotOptions,
): Promise<Survey> {
  const entries = ledger.read();
  ledger.rest();
  return survey(entries, await probe.snapshot({ ...options, fresh: true }), settleMs);
}
