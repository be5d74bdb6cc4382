import type { SpawnOptions } from 'node:child_process';
import { VramkitError } from './errors';
import type { JobSpec, RunningJob, SpawnControl } from './jobs/index';
import type { Lease, LeasedProcess, LeaseRequest, OpenPool, PoolOptions, PoolStatus, Terms } from './leases/index';
import type { Device } from './probe/types';

/** Hands out GPU memory, in step with every other pool and `vramkit run` on the host. */
export class GpuPool {
  /** The cards, or MIG slices, that it leases, as measured when it was created. */
  readonly devices: Device[];
  readonly #pool: OpenPool;

  private constructor(pool: OpenPool) {
    if (!pool?.acquire) throw new VramkitError('INVALID_OPTION', 'a pool is made with `await GpuPool.create(options)`');
    this.#pool = pool;
    this.devices = pool.devices;
  }

  /**
   * Measures the GPUs and opens the ledger. Rejects with `NO_DEVICES` if there is nothing to lease, and with
   * `LEDGER_UNAVAILABLE` if the ledger cannot be written.
   */
  static async create(options?: PoolOptions): Promise<GpuPool> {
    const { openPool } = await import('./leases/index');
    return new GpuPool(await openPool(options));
  }

  /** Waits for room, and reserves it until the lease is released. */
  acquire(request?: LeaseRequest): Promise<Lease> {
    return this.#pool.acquire(request);
  }

  /** Runs `job` under a lease, which is released when it returns or throws. */
  use<T>(request: LeaseRequest | undefined, job: (lease: Lease) => T | Promise<T>): Promise<T> {
    return this.#pool.use(request, job);
  }

  /**
   * Waits for room, then starts a program there without a shell; Windows' `.cmd` and `.bat` files are quoted safely.
   * Its lease lasts as long as its processes. `spawnOptions.signal` and `timeout` stop them all. As with Node's `spawn`, its output goes to pipes that you must read, unless you
   * set `stdio`. A command that cannot be started is refused with `SPAWN_FAILED` before the wait, or after it if the
   * command is a path with no space or `=`.
   */
  async spawn(
    request: LeaseRequest | undefined,
    command: string,
    args: readonly string[] = [],
    spawnOptions: SpawnOptions = {},
  ): Promise<LeasedProcess> {
    return (await this.spawnWith({ request, command, args, options: spawnOptions })).child;
  }

  /** A fresh snapshot, with every lease and waiter in the ledger. */
  status(): Promise<PoolStatus> {
    return this.#pool.status();
  }

  /** @internal */
  acquireWith(request: LeaseRequest, terms: Terms): Promise<Lease> {
    return this.#pool.acquire(request, terms);
  }

  /** @internal */
  spawnWith(spec: JobSpec, control?: SpawnControl): Promise<RunningJob> {
    const { spawnJob } = require('./jobs/index') as typeof import('./jobs/index');
    return spawnJob(this.#pool, spec, control);
  }

  /** What a request would find on each of its devices. @internal */
  measureRoom(allowedForBytes?: number): ReturnType<OpenPool['measureRoom']> {
    return this.#pool.measureRoom(allowedForBytes);
  }

  /** Rejects the waiters with `POOL_CLOSED`. It ends no job: a lease with processes is released when they end, any other now. */
  close(): Promise<void> {
    return this.#pool.close();
  }
}
