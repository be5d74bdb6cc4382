// A lease's limit or guard, from the holder's side. Both count the job's allocations through the same library.
import { messageOf, VramkitError, type Warning } from '../../errors';
import { type Count, type Driver, guardObstacle, JobCount, limitEnvironment, limitObstacle } from '../../limit/index';
import { oneOf } from '../../options/check';
import { newCountPath } from '../ledger/counts';
import type { LeasableDevice } from '../model/devices';
import type { CheckedRequest } from '../options';
import type { LeaseEnd } from '../types';
import { Guard } from './guard';
import type { HeldLease, LeaseContext } from './lease';

export interface LimitWish {
  /** `limit` refuses all memory past the size, `guard` only that of other leases, and `count` none. */
  kind: 'limit' | 'guard' | 'count';
  /** It was asked for, so going without is an error. The host's default only warns. */
  required: boolean;
}

type Warn = (warning: Warning) => void;

const checkDefault = oneOf(['1', 'true', '0', 'false']);

/** What `VRAMKIT_LIMIT` says for a request that does not: true to limit, false to load no library, or neither. */
export function hostLimitDefault(): boolean | undefined {
  const { VRAMKIT_LIMIT } = process.env;
  return VRAMKIT_LIMIT ? ['1', 'true'].includes(checkDefault(VRAMKIT_LIMIT, 'VRAMKIT_LIMIT')) : undefined;
}

/** Throws, or returns undefined. Only a limit is missed with a warning; `doctor` says why jobs are unguarded. */
function goWithout({ kind, required }: LimitWish, why: string, warn: Warn): undefined {
  if (required) throw new VramkitError('LIMIT_UNAVAILABLE', `the job cannot be limited: ${why}`);
  if (kind === 'limit')
    warn({ code: 'LIMIT_UNAVAILABLE', message: `VRAMKIT_LIMIT is set, but the job runs with no limit: ${why}` });
  return undefined;
}

/** What a request wants. What would stand in the way on every device is said now, and not after an hour in the queue. */
export function limitWish(
  { limit, vram }: CheckedRequest,
  driver: Driver,
  wanted: LeasableDevice[],
  warn: Warn,
): LimitWish | undefined {
  if (limit === true && !vram)
    throw new VramkitError('INVALID_OPTION', 'request.limit needs a size to hold the job to. Add vram.');
  const choice = limit ?? hostLimitDefault();
  if (choice === false) return undefined;
  // A lease with no size is guarded once it has been resized to one.
  if (choice === undefined || (choice === true && !vram)) return { kind: 'guard', required: false };
  const wish: LimitWish = { kind: choice === 'count' ? 'count' : 'limit', required: limit === true };
  const obstacles = wanted.map(({ device }) => limitObstacle(driver, [device]));
  return obstacles[0] && !obstacles.includes(null) ? goWithout(wish, obstacles[0], warn) : wish;
}

export class JobLimit {
  /** For a guarded job, from when its lease has a size. */
  guard: Guard | undefined;
  readonly #newGuard: (() => Guard) | undefined;
  readonly #count: JobCount;
  readonly #simulated: boolean;

  private constructor(count: JobCount, simulated: boolean, newGuard: (() => Guard) | undefined) {
    this.#count = count;
    this.#simulated = simulated;
    this.#newGuard = newGuard;
  }

  /** While a job has no size it is only counted, whatever the wish. */
  static start(wish: LimitWish, held: HeldLease, context: LeaseContext): JobLimit | undefined {
    const { id, reservation } = held.entryTo('limit its job');
    const { driver } = held.grant;
    const devices = held.grant.devices.map(({ device }) => device);
    const obstacle = wish.kind === 'guard' ? guardObstacle(driver, devices) : limitObstacle(driver, devices);
    if (obstacle) return goWithout(wish, obstacle, context.warn);
    const bytes = reservation.kind === 'sized' ? reservation.bytes : null;
    let count: JobCount | undefined;
    try {
      const path = newCountPath(id, driver.simulated, held.lockFd !== undefined);
      const made = new JobCount(path, wish.kind === 'limit' ? bytes : null);
      count = made;
      limitEnvironment(count, driver.simulated, process.env); // it can fail, too
      const newGuard = wish.kind === 'count' ? undefined : () => new Guard(held, made, context);
      const limit = new JobLimit(count, driver.simulated, newGuard);
      if (bytes !== null) limit.setBytes(bytes);
      return limit;
    } catch (error) {
      count?.remove();
      return goWithout(wish, messageOf(error), context.warn);
    }
  }

  /** What to add to the environment that the job would otherwise have. */
  environment(inherited: NodeJS.ProcessEnv): Record<string, string> {
    return limitEnvironment(this.#count, this.#simulated, inherited);
  }

  read(): Count {
    return this.#count.read();
  }

  /** Follows a change of the reservation. A job that began with no size can have no limit, and is guarded instead. */
  setBytes(bytes: number): Count {
    if (this.read().limitBytes !== null) return this.#count.resize(bytes);
    this.guard ??= this.#newGuard?.();
    this.guard?.allow(bytes);
    return this.read();
  }

  /** Returns the count as it was at the end. */
  end(): Count {
    this.guard?.close();
    this.#count.remove();
    return this.#count.read();
  }
}

export const limitEnd = (count: Count | undefined): Pick<LeaseEnd, 'limitBytes' | 'refused'> => ({
  limitBytes: count?.limitBytes ?? null,
  refused: count?.refused ?? null,
});
