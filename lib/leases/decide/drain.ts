// Drains: once a request has waited long, later requests are kept off its cards, so that those cards empty. A later
// request is still let in if a lease on those cards cannot end without it, since the drain would otherwise deadlock.
// Pure.
import type { Claim, LeaseEntry, Waiter } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import type { Availability } from './availability';
import { blockedBy } from './deadlock';
import { fitsOnceDrained, type Request } from './obstacles';
import type { HostState } from './state';

/**
 * We cannot see whether a process needs a second lease in order to finish with its first. We assume that it does once
 * its second request has waited this long, by how the first lease was taken. The wait is long for `pool.use`, because a
 * request from inside that call would have been recognised directly.
 */
const ASSUME_DEPENDENT_AFTER_MS = { acquire: 2000, use: 30_000, spawn: Infinity };

export interface Drain {
  /** The devices that later requests may not use. */
  devices: Availability[];
  /** Whether the drain can finish only after this later request has been granted. */
  waitsFor(waiter: Waiter): boolean;
}

/** Whether `lease` may be unable to end until `waiter` is granted. `drainMs` is how long the drain has lasted. */
function dependsOn(lease: LeaseEntry, waiter: Waiter, drainMs: number, now: Moment): boolean {
  const [heldMs, waitedMs] = [msSince(lease.since, now), msSince(waiter.since, now)];
  if (blockedBy(waiter).includes(lease.id)) return true;
  // A lease that was granted during the drain lets another request in only after it has been held for half of the drain
  // so far. So a process that always holds some lease delays the drain by the length of a few jobs, and not for ever.
  if (heldMs < drainMs - heldMs || waitedMs > heldMs) return false;
  if (waiter.enclosingIds.includes(lease.id)) return true;
  if (lease.pidNamespace !== waiter.pidNamespace) return false;
  // The request is from the lease's own job, but is not nested because the job lost its environment, as under sudo.
  if (lease.attached.some(({ pid }) => waiter.callerPids.includes(pid))) return true;
  return waiter.callerPids.includes(lease.pid) && waitedMs >= ASSUME_DEPENDENT_AFTER_MS[lease.takenBy];
}

/**
 * Plans a drain for a request that does not fit. Returns undefined if the request has not waited long enough yet, or
 * would not fit even after a drain. `unseen` is the number of its devices that this process cannot see, which may also
 * serve it.
 */
export function planDrain(
  request: Request,
  wanted: Availability[],
  unseen: number,
  state: HostState,
): Drain | undefined {
  const { waiter, parent } = request;
  const drainMs = msSince(waiter.since, state.now) - waiter.backfillMs;
  if (waiter.backfillMs > 0 && drainMs < 0) return undefined;
  const elsewhere = state.devices.every(({ device }) => device.memory) ? unseen : 0;
  const isEnough = (devices: Availability[]) => devices.length + elsewhere >= waiter.gpus;
  const devices = wanted.filter((device) => fitsOnceDrained(device, request));
  if (!isEnough(devices)) return undefined;

  let awaited: Set<Waiter> | undefined;
  function findAwaited(): Set<Waiter> {
    const inTheWay = state.nesting
      .childrenOf(parent)
      .filter((lease) => (!lease.resident || lease.eviction) && devices.some(({ holders }) => holders.includes(lease)));
    const dependencies = inTheWay.map((lease) => ({
      lease,
      waiters: state.entries.waiters.filter(
        (other) => other.id !== waiter.id && dependsOn(lease, other, drainMs, state.now),
      ),
    }));
    const stuck = new Set<Claim>(dependencies.flatMap(({ lease, waiters }) => (waiters.length > 0 ? lease : [])));
    const endsAnyway = isEnough(devices.filter((device) => fitsOnceDrained(device, request, stuck)));
    return new Set(endsAnyway ? [] : dependencies.flatMap(({ waiters }) => waiters));
  }
  return {
    devices,
    waitsFor(other) {
      awaited ??= findAwaited();
      return awaited.has(other);
    },
  };
}
