// One pass of admission: read the ledger, read the driver, decide, and write what was granted to this pool.
import type { Snapshot } from '../../probe/types';
import { admit, type Decisions } from '../decide/admission';
import { confirmedState } from '../decide/confirmation';
import { dueWaiters, type Forecasts } from '../decide/forecasts';
import type { HostState } from '../decide/state';
import { hostState, type Observer } from '../host-state';
import type { Ledger } from '../ledger/ledger';
import type { LeasableDevice } from '../model/devices';
import { isSameProcess, type LeaseEntry, type Waiter } from '../model/entries';
import { grownLease, newLease } from './claims';
import { commitLeases } from './commit';

interface Round {
  ledger: Ledger;
  observer: Observer;
  /** The pool's own, kept from round to round. */
  forecasts: Forecasts;
  /** A fresh reading. `again` is true for one that is to confirm the last. */
  snapshot(again: boolean): Promise<Snapshot>;
  /** Whether the request is this pool's, and still waits as it did when it was read. */
  isOurs(waiter: Waiter): boolean;
  /** Without the admission lock a round only looks. */
  mayGrant: boolean;
  /** Hears of the reading before anything is granted on it. */
  onState(state: HostState): void;
  /** Called in the same tick as the commit, so no request can leave in between. */
  grant(waiter: Waiter, lease: LeaseEntry, devices: LeasableDevice[], state: HostState): void;
}

export interface Outcome {
  state: HostState;
  decisions: Decisions;
  grantedCount: number;
  /** There was room for this pool, and it could not take it. */
  missed: boolean;
}

/** Throws, and grants nothing, if the ledger or the driver cannot be read. */
export async function playRound(round: Round): Promise<Outcome> {
  const { ledger, observer, forecasts, snapshot, isOurs, mayGrant, onState, grant } = round;
  const entries = ledger.read();
  const measure = async (again: boolean) => hostState(entries, await snapshot(again), observer);
  const oursIn = ({ granted }: Decisions) => granted.filter(({ waiter }) => isOurs(waiter));
  const placesIn = (state: HostState) =>
    oursIn(admit(state, forecasts.lapsed(state)))
      .map(({ waiter, devices }) => [waiter.id, devices.map(({ id }) => id)])
      .join();

  const state = await confirmedState(measure, (each) => (mayGrant ? placesIn(each) : ''));
  const decisions = admit(state, forecasts.lapsed(state));
  forecasts.note(
    dueWaiters(decisions).filter((waiter) => !isSameProcess(waiter, observer)),
    state,
  );
  onState(state);
  const grants = oursIn(decisions).flatMap(({ waiter, devices }) => {
    const lease = waiter.growth
      ? grownLease(ledger.lease(waiter.growth.leaseId), waiter)
      : newLease(waiter, devices, state);
    return lease ? { waiter, lease, devices } : [];
  });
  const leases = grants.map(({ lease }) => lease);
  const missed = grants.length > 0 && !(mayGrant && commitLeases(ledger, leases, state));
  if (!missed) for (const { waiter, lease, devices } of grants) grant(waiter, lease, devices, state);
  return { state, decisions, grantedCount: missed ? 0 : grants.length, missed };
}
