// A round is one pass of admission: read the ledger, read the driver, decide, and write the leases granted to this
// pool.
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
  /** The room that this pool is keeping for other pools' requests. It lasts from round to round. */
  forecasts: Forecasts;
  /** Reads the driver. `again` is true if the reading is to confirm the previous reading. */
  snapshot(again: boolean): Promise<Snapshot>;
  /** Whether the waiter is this pool's, is still waiting, and has not changed since the ledger was read. */
  isOurs(waiter: Waiter): boolean;
  /** False if the pool has not taken the admission lock. The round then decides, but grants nothing. */
  mayGrant: boolean;
  /** Is called with the reading before anything is granted on it. */
  onState(state: HostState): void;
  /** Is called in the same tick in which the lease is written, so the request cannot be cancelled in between. */
  grant(waiter: Waiter, lease: LeaseEntry, devices: LeasableDevice[], state: HostState): void;
}

export interface Outcome {
  state: HostState;
  decisions: Decisions;
  grantedCount: number;
  /** A request of this pool fits but was not granted, because the round had no lock or collided with another grant. */
  missed: boolean;
}

/** Runs one round. If the ledger or the driver cannot be read, it throws and grants nothing. */
export async function runRound(round: Round): Promise<Outcome> {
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
