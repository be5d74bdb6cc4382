// Keeping cards for a request that has waited long, without shutting out those that it waits for. Pure.
import type { Claim, LeaseEntry, Waiter } from '../model/entries';
import { type Moment, msSince } from '../model/time';
import type { Availability } from './availability';
import { blockedBy } from './deadlock';
import { couldGet, type Request } from './obstacles';
import type { HostState } from './state';

/**
 * Nothing shows whether a process needs its next lease to finish with the one that it has. It is taken to, once the
 * request has waited this long beside that lease. Within `pool.use` it would have shown, so there it is unlikely.
 */
const PATIENCE_MS = { acquire: 2000, use: 30_000, spawn: Infinity };

export interface Drain {
  /** The devices that are closed to those behind it. */
  devices: Availability[];
  /** Whether it can end only after this later request has been served. */
  waitsFor(waiter: Waiter): boolean;
}

/** Whether `lease` may not end before `waiter` is served. `drainMs` is how long the drain has lasted. */
function dependsOn(lease: LeaseEntry, waiter: Waiter, drainMs: number, now: Moment): boolean {
  const [heldMs, waitedMs] = [msSince(lease.since, now), msSince(waiter.since, now)];
  if (blockedBy(waiter).includes(lease.id)) return true;
  // A lease that came late into the drain must last as long again before it lets another request in. So a process
  // that always holds one lease or another delays the drain by a few jobs' length, and not for ever.
  if (heldMs < drainMs - heldMs || waitedMs > heldMs) return false;
  if (waiter.enclosingIds.includes(lease.id)) return true;
  if (lease.pidNamespace !== waiter.pidNamespace) return false;
  // Part of the job itself, which has lost its environment on the way, as under sudo.
  if (lease.attached.some(({ pid }) => waiter.callerPids.includes(pid))) return true;
  return waiter.callerPids.includes(lease.pid) && waitedMs >= PATIENCE_MS[lease.takenBy];
}

/** Undefined if the request may still be passed, or if draining would not serve it. `unseen` devices may serve it too. */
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
  const devices = wanted.filter((device) => couldGet(device, request));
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
    const endsAnyway = isEnough(devices.filter((device) => couldGet(device, request, stuck)));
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
