// The holder's side of a lease's limit or guard. Both count the job's allocations through the same preloaded library.
import { messageOf, VramkitError, type Warning } from '../../errors';
import { type Count, type Driver, guardObstacle, JobCount, limitEnvironment, limitObstacle } from '../../limit/index';
import { oneOf } from '../../options/check';
import { newCountPath } from '../ledger/counts';
import type { LeasableDevice } from '../model/devices';
import type { CheckedRequest } from '../options';
import type { LeaseEnd } from '../types';
import { Guard } from './guard';
import type { HeldLease, LeaseContext } from './lease';

export interface LimitChoice {
  /**
   * `limit` refuses all memory past the size, `guard` refuses only other leases' memory, and `count` refuses nothing.
   */
  kind: 'limit' | 'guard' | 'count';
  /**
   * The request itself asked for the limit, so it is an error if the limit cannot work. `VRAMKIT_LIMIT` gives only a
   * warning.
   */
  required: boolean;
}

type Warn = (warning: Warning) => void;

const checkDefault = oneOf(['1', 'true', '0', 'false']);

/**
 * The default for `limit` that `VRAMKIT_LIMIT` sets: true to limit jobs, false to load no library, and undefined if
 * unset.
 */
export function hostLimitDefault(): boolean | undefined {
  const { VRAMKIT_LIMIT } = process.env;
  return VRAMKIT_LIMIT ? ['1', 'true'].includes(checkDefault(VRAMKIT_LIMIT, 'VRAMKIT_LIMIT')) : undefined;
}

/**
 * Handles a limit or guard that cannot work here. It throws if the request required a limit, and warns if
 * `VRAMKIT_LIMIT` asked for it. A missing guard is not reported here: `vramkit doctor` says why jobs are unguarded.
 */
function reportUnavailable({ kind, required }: LimitChoice, why: string, warn: Warn): undefined {
  if (required) throw new VramkitError('LIMIT_UNAVAILABLE', `the job cannot be limited: ${why}`);
  if (kind === 'limit')
    warn({ code: 'LIMIT_UNAVAILABLE', message: `VRAMKIT_LIMIT is set, but the job runs with no limit: ${why}` });
  return undefined;
}

/**
 * Works out whether a request wants a limit, the guard, a count or nothing. If a limit cannot work on any of the
 * request's devices, this says so now, and not after an hour in the queue.
 */
export function chooseLimit(
  { limit, vram }: CheckedRequest,
  driver: Driver,
  wanted: LeasableDevice[],
  warn: Warn,
): LimitChoice | undefined {
  if (limit === true && !vram)
    throw new VramkitError('INVALID_OPTION', 'request.limit needs a size to hold the job to. Add vram.');
  const setting = limit ?? hostLimitDefault();
  if (setting === false) return undefined;
  // The guard is the default. If the lease has no size, the guard begins once a resize has given it one.
  if (setting === undefined || (setting === true && !vram)) return { kind: 'guard', required: false };
  const choice: LimitChoice = { kind: setting === 'count' ? 'count' : 'limit', required: limit === true };
  const obstacles = wanted.map(({ device }) => limitObstacle(driver, [device]));
  return obstacles[0] && !obstacles.includes(null) ? reportUnavailable(choice, obstacles[0], warn) : choice;
}

export class JobLimit {
  /** Set for a guarded job, from the moment when its lease has a size. */
  guard: Guard | undefined;
  readonly #newGuard: (() => Guard) | undefined;
  readonly #count: JobCount;
  readonly #simulated: boolean;

  private constructor(count: JobCount, simulated: boolean, newGuard: (() => Guard) | undefined) {
    this.#count = count;
    this.#simulated = simulated;
    this.#newGuard = newGuard;
  }

  /** Sets up the count for a lease. While the lease has no size, allocations are only counted, and none is refused. */
  static start(choice: LimitChoice, held: HeldLease, context: LeaseContext): JobLimit | undefined {
    const { id, reservation } = held.entryTo('limit its job');
    const { driver } = held.grant;
    const devices = held.grant.devices.map(({ device }) => device);
    const obstacle = choice.kind === 'guard' ? guardObstacle(driver, devices) : limitObstacle(driver, devices);
    if (obstacle) return reportUnavailable(choice, obstacle, context.warn);
    const bytes = reservation.kind === 'sized' ? reservation.bytes : null;
    let count: JobCount | undefined;
    try {
      const path = newCountPath(id, driver.simulated, held.lockFd !== undefined);
      const made = new JobCount(path, choice.kind === 'limit' ? bytes : null);
      count = made;
      limitEnvironment(count, driver.simulated, process.env); // This can throw, so try it now.
      const newGuard = choice.kind === 'count' ? undefined : () => new Guard(held, made, context);
      const limit = new JobLimit(count, driver.simulated, newGuard);
      if (bytes !== null) limit.setBytes(bytes);
      return limit;
    } catch (error) {
      count?.remove();
      return reportUnavailable(choice, messageOf(error), context.warn);
    }
  }

  /**
   * The variables that load the library into the job. `inherited` is the environment that the job would otherwise have.
   */
  environment(inherited: NodeJS.ProcessEnv): Record<string, string> {
    return limitEnvironment(this.#count, this.#simulated, inherited);
  }

  read(): Count {
    return this.#count.read();
  }

  /**
   * Applies a new size to the limit or the guard. A job that started with no size cannot get a limit, and is guarded
   * instead.
   */
  setBytes(bytes: number): Count {
    if (this.read().limitBytes !== null) return this.#count.resize(bytes);
    this.guard ??= this.#newGuard?.();
    this.guard?.allow(bytes);
    return this.read();
  }

  /** Stops the guard and deletes the count's file. Returns the final count. */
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
