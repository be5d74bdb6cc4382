// Takes one request from its checked options, through the pool's queue, to a granted lease.
import { listenerFailed, VramkitError } from '../errors';
import type { Snapshot } from '../probe/types';
import { numberingNotice, outsiderNotices } from './decide/notices';
import type { HostState } from './decide/state';
import { isNamedByIndex } from './job/environment';
import { HeldLease, type LeaseContext } from './job/lease';
import { chooseLimit, type LimitChoice } from './job/limit';
import { evictionOf, type Terms } from './job/terms';
import type { LeasableDevice } from './model/devices';
import type { CheckedRequest } from './options';
import { callerPids, inheritedLeases, newWaiter, type Origin } from './queue/claims';
import { enclosingLeaseIds } from './queue/enclosing';
import type { Resizer } from './queue/pending-request';
import type { Reporter } from './reporter';
import type { Standing } from './types';
import { levelsFor } from './usage/card-level';

export interface PoolRequest {
  request: CheckedRequest;
  poolId: string;
  takenBy: Origin['takenBy'];
  terms: Terms;
  /** The devices that the request may be given. */
  wanted: LeasableDevice[];
  /** Set for a job whose size vramkit chooses, and may change while the job waits. */
  resizer: Resizer | undefined;
  driver: Snapshot;
  reporter: Reporter;
}

export function checkCombination({ enforce, vram, key }: CheckedRequest, takenBy: Origin['takenBy']): void {
  if (enforce && !vram) throw new VramkitError('INVALID_OPTION', 'request.enforce needs a size to enforce. Add vram.');
  if (takenBy === 'spawn' || (vram !== 'auto' && !key)) return;
  const [what, remedy] = key ? ['key', 'Leave it out, and give a size'] : ["vram: 'auto'", 'Give a size'];
  const message = `request.${what} is for pool.spawn and pool.run, which see a job from start to end. ${remedy}.`;
  throw new VramkitError('INVALID_OPTION', message);
}

export function takeLease(poolRequest: PoolRequest, context: LeaseContext): Promise<HeldLease> {
  const { request, poolId, takenBy, terms, wanted, resizer, driver, reporter } = poolRequest;
  const { settings, observer, scheduler } = context;
  const { signal, enforce = false, graceMs, timeoutMs = settings.acquireTimeoutMs ?? Infinity } = request;
  const limit = chooseLimit(request, driver, wanted, context.warn);
  const origin = {
    poolId,
    jobId: terms.jobId ?? null,
    ...inheritedLeases(),
    takenBy,
    enclosingIds: terms.independent ? [] : enclosingLeaseIds(),
    blockedIds: terms.blockedIds ?? [],
    callerPids: terms.independent ? [] : callerPids(),
    eviction: evictionOf(request.onEvict !== undefined, terms),
  };
  const { backfillMs = settings.backfillMs } = terms;
  const made = newWaiter(request, wanted, origin, { ...settings, backfillMs }, observer);
  const waiter = { ...made, ...terms.place };
  const isAuto = request.vram === 'auto' || terms.learnsSize === true;
  const onWait = (standing: Standing) => {
    const answer = reporter.call(() => request.onWait?.(standing));
    // If `onWait` rejects after the grant, there is no request left to fail, so we only warn.
    Promise.resolve(answer).catch(
      (error) => scheduler.refuse(waiter.id, error) || reporter.warn(listenerFailed('onWait', error)),
    );
  };

  return new Promise((resolve, refuse) => {
    scheduler.submit({
      waiter: resizer?.resize(waiter) ?? waiter,
      resizer,
      timeoutMs,
      signal,
      onWait: request.onWait && onWait,
      onFirstWait: (standing) => reporter.waiting(standing),
      refuse,
      grant: (entry, devices, state) => {
        const levels = levelsFor(entry, state);
        const grant = {
          entry,
          devices,
          levels,
          waiter,
          askedAt: made.since,
          enforce,
          graceMs,
          isAuto,
          driver,
          reporter,
        };
        const held = new HeldLease(grant, context);
        try {
          prepare(held, poolRequest, limit, state, context);
          reporter.granted(held.lease);
          resolve(held);
        } catch (error) {
          held.release();
          refuse(error);
        }
      },
    });
  });
}

/** Sets up a new lease's eviction and limit before the user gets the lease. Throws if its job could not run safely. */
function prepare(
  held: HeldLease,
  poolRequest: PoolRequest,
  limit: LimitChoice | undefined,
  state: HostState,
  context: LeaseContext,
): void {
  const { request, takenBy, terms, reporter } = poolRequest;
  const { entry, devices, waiter } = held.grant;
  context.held.add(held);
  const place = { since: waiter.since, serial: waiter.serial };
  const onEvict = () =>
    terms.preemption ? terms.preemption.onPreempt(place) : reporter.call(() => request.onEvict?.(held.lease));
  if (entry.eviction) context.evictions.add(entry.id, { onEvict, onWanted: terms.onWanted, warn: reporter.warn });
  if (limit) held.startLimit(limit);

  const misnumbered = isNamedByIndex(devices, context.settings) && numberingNotice(devices, state.snapshot);
  // A spawned job is given only the index, so it must not start. A caller of `acquire` or `use` can use the card's
  // UUID.
  if (misnumbered && takenBy === 'spawn')
    throw new VramkitError('SPAWN_FAILED', `cannot start the job: ${misnumbered.message}`);
  if (misnumbered) context.warn(misnumbered);
  for (const notice of outsiderNotices(entry, devices, state)) context.warn(notice);
}
