// A lease's limit, from the holder's side.
import { messageOf, VramkitError, type Warning } from '../../errors';
import { type Count, JobCount, limitEnvironment, limitObstacle } from '../../limit/index';
import { oneOf } from '../../options/check';
import type { Snapshot } from '../../probe/types';
import { newCountPath } from '../ledger/counts';
import type { LeasableDevice } from '../model/devices';
import type { LeaseEntry } from '../model/entries';
import type { CheckedRequest } from '../options';
import type { LeaseEnd } from '../types';

export interface LimitWish {
  /** False: the job is only counted. */
  capped: boolean;
  /** It was asked for, so going without is an error. The host's default only warns. */
  required: boolean;
}

type Driver = Pick<Snapshot, 'simulated' | 'driverVersion'>;
type Warn = (warning: Warning) => void;

const checkDefault = oneOf(['1', 'true', '0', 'false']);

/** Whether this host limits every job that has a size. */
export const limitsByDefault = () =>
  ['1', 'true'].includes(checkDefault(process.env.VRAMKIT_LIMIT || '0', 'VRAMKIT_LIMIT'));

/** Throws, or warns and returns undefined. */
function goWithout({ capped, required }: LimitWish, why: string, warn: Warn): undefined {
  if (required) throw new VramkitError('LIMIT_UNAVAILABLE', `the job cannot be limited: ${why}`);
  if (capped)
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
  if (!(limit ?? (limitsByDefault() && vram))) return undefined;
  const wish = { capped: limit !== 'count', required: limit === true };
  const obstacles = wanted.map(({ device }) => limitObstacle(driver, [device]));
  return obstacles[0] && !obstacles.includes(null) ? goWithout(wish, obstacles[0], warn) : wish;
}

export interface LimitedLease {
  entry: LeaseEntry;
  devices: LeasableDevice[];
  driver: Driver;
  /** It is in the host's ledger, where others can see it. */
  shared: boolean;
}

export class JobLimit {
  readonly #count: JobCount;
  readonly #simulated: boolean;

  private constructor(count: JobCount, simulated: boolean) {
    this.#count = count;
    this.#simulated = simulated;
  }

  static start(wish: LimitWish, { entry, devices, driver, shared }: LimitedLease, warn: Warn): JobLimit | undefined {
    const obstacle = limitObstacle(
      driver,
      devices.map(({ device }) => device),
    );
    if (obstacle) return goWithout(wish, obstacle, warn);
    const { id, reservation } = entry;
    let count: JobCount | undefined;
    try {
      count = new JobCount(
        newCountPath(id, driver.simulated, shared),
        wish.capped && reservation.kind === 'sized' ? reservation.bytes : null,
      );
      limitEnvironment(count, driver.simulated, process.env); // it can fail, too
      return new JobLimit(count, driver.simulated);
    } catch (error) {
      count?.remove();
      return goWithout(wish, messageOf(error), warn);
    }
  }

  /** What to add to the environment that the job would otherwise have. */
  environment(inherited: NodeJS.ProcessEnv): Record<string, string> {
    return limitEnvironment(this.#count, this.#simulated, inherited);
  }

  read(): Count {
    return this.#count.read();
  }

  /** Follows a change of the reservation. A job that is only counted stays so. */
  setBytes(bytes: number): Count {
    return this.read().limitBytes === null ? this.read() : this.#count.resize(bytes);
  }

  /** Returns the count as it was at the end. */
  end(): Count {
    this.#count.remove();
    return this.#count.read();
  }
}

export const limitEnd = (count: Count | undefined): Pick<LeaseEnd, 'limitBytes' | 'refused'> => ({
  limitBytes: count?.limitBytes ?? null,
  refused: count?.refused ?? null,
});
