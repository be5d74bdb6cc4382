import type { SpawnOptions } from 'node:child_process';
import { EventEmitter } from 'node:events';
import { callListeners, type RunResult, VramkitError } from './errors';
import type { JobSpec, RunningJob, RunOptions, RunRequest, SpawnControl } from './jobs/index';
import type {
  Lease,
  LeasedProcess,
  LeaseRequest,
  OpenPool,
  PoolEvents,
  PoolOptions,
  PoolStatus,
  Terms,
} from './leases/index';
import type { Device } from './probe/types';

// Loaded when they are first needed, so that loading the package stays quick.
const leases = () => require('./leases/index') as typeof import('./leases/index');
const jobs = () => require('./jobs/index') as typeof import('./jobs/index');

/** Hands out GPU memory, in step with every other pool and `vramkit run` on the host. */
export class GpuPool extends EventEmitter<PoolEvents> {
  /** The cards, or MIG slices, that it leases, as measured when it was created. */
  readonly devices: Device[];
  /** The model caches on this pool, which a drain closes. @internal */
  readonly caches = new Set<{ close(): Promise<void> }>();
  readonly #pool: OpenPool;

  private constructor(pool: OpenPool) {
    super();
    if (!pool?.acquire) throw new VramkitError('INVALID_OPTION', 'a pool is made with `await GpuPool.create(options)`');
    this.#pool = pool;
    this.devices = pool.devices;
  }

  /**
   * Measures the GPUs and opens the ledger. Rejects with `NO_DEVICES` if there is nothing to lease, and with
   * `LEDGER_UNAVAILABLE` if the ledger cannot be written.
   */
  static async create(options?: PoolOptions): Promise<GpuPool> {
    const opened: OpenPool = await leases().openPool(options, undefined, {
      emit: (name, ...event) => callListeners(pool, name, event, opened.warn),
      spawnUnder: (...call) => jobs().spawnUnder(opened, ...call),
    });
    const pool = new GpuPool(opened);
    return pool;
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
   * Waits for room, runs a program there without a shell, and resolves with its output once it has ended. Any status
   * but 0 rejects with `JOB_FAILED`, whose `result` has the same fields.
   */
  run(
    request: RunRequest | undefined,
    command: string,
    args: readonly string[] | undefined,
    options: RunOptions & { encoding: 'buffer' },
  ): Promise<RunResult<Buffer>>;
  run(
    request: RunRequest | undefined,
    command: string,
    args?: readonly string[],
    options?: RunOptions & { encoding?: BufferEncoding },
  ): Promise<RunResult>;
  run(request: RunRequest | undefined, command: string, args: readonly string[] = [], options: RunOptions = {}) {
    return jobs().runToEnd(this.#pool, request, command, args, options);
  }

  /**
   * Waits for room, then starts a program there without a shell; Windows' `.cmd` and `.bat` files are quoted safely.
   * Its lease lasts as long as its processes. `spawnOptions.signal` and `timeout` stop them all. As with Node's `spawn`,
   * its output goes to pipes that you must read, unless you set `stdio`. A command that cannot be started is refused
   * with `SPAWN_FAILED` before the wait, or after it if the command is a path with no space or `=`.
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
    return jobs().spawnJob(this.#pool, spec, control);
  }

  /** What a request would find on each of its devices. @internal */
  measureRoom(allowedForBytes?: number): ReturnType<OpenPool['measureRoom']> {
    return this.#pool.measureRoom(allowedForBytes);
  }

  /** Rejects the waiters with `POOL_CLOSED`. It ends no job: a lease with processes is released when they end, any other now. */
  close(): Promise<void> {
    return this.#pool.close();
  }

  /**
   * Rejects waiting and new requests with `POOL_CLOSED`, closes its model caches, and waits for the leases that are
   * neither resident nor idle. Then, or after `timeoutMs`, it stops the programs that the pool has started, and closes the pool.
   */
  async drain(options?: { timeoutMs?: number }): Promise<void> {
    const { timeoutMs = Infinity } = leases().checkDrainOptions(options, 'options');
    await this.#pool.drain(
      timeoutMs,
      [...this.caches].map((cache) => cache.close()),
    );
  }
}
