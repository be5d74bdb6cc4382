import type { ChildProcess, SpawnOptions } from 'node:child_process';
import type { Warning } from '../errors';
import type { Size } from '../options/size';
import type { Device, Probe, Snapshot } from '../probe/types';

export type Placement = 'pack' | 'spread';

export interface PoolOptions {
  /** The cards to use, by index or UUID. Default: those that `CUDA_VISIBLE_DEVICES` selects. */
  devices?: (number | string)[];
  /**
   * How much a request without `vram` waits for and reserves. Default: the request reserves nothing, and waits for half
   * of the card or of the outer lease. With `workersPerDevice` above 1, it waits for 5% of the card.
   */
  minFree?: Size;
  /**
   * Memory to keep free on every device. Default: 0. On Windows and WSL2 the default is a tenth of the card, between 1
   * and 3 GiB, unless the lease would be the only lease there.
   */
  margin?: Size;
  /**
   * The most leases, of any process, on a device that this pool leases. Default: 1 without `vram`, and otherwise no
   * limit.
   */
  workersPerDevice?: number;
  /** The most leases that this pool holds at once. Default: no limit. */
  maxWorkers?: number;
  /** The most requests of this pool that may wait. Any more fail at once with `QUEUE_FULL`. Default: no limit. */
  maxWaiting?: number;
  /** Sets `OMP_`, `MKL_`, `OPENBLAS_` and `NUMEXPR_NUM_THREADS`, and `VECLIB_MAXIMUM_THREADS`, in `lease.env`. */
  threadsPerWorker?: number;
  /** How long a request may wait. 0 tries once. Default: for ever. */
  acquireTimeoutMs?: number;
  /** How often a waiting request is checked when no lease has ended in the meantime. Default: 1000. */
  pollIntervalMs?: number;
  /** For how long later requests may overtake a request that does not fit yet. Default: 30000. */
  backfillMs?: number;
  /**
   * Where a lease's usage cannot be measured, its whole size is kept free for this long after the grant, because a rise
   * in the card's usage may be another program's. For a model, that ends once it has loaded. Default: 60000 on Windows
   * and WSL2, and otherwise 0.
   */
  settleMs?: number;
  /** Name cards in `lease.env` by index, for programs that cannot read UUIDs. Default: false. */
  indices?: boolean;
  /** `pack` takes the card that fits most tightly, and `spread` the freest. Default: `pack`. */
  placement?: Placement;
  /**
   * Whose leases count. `host` shares leases with all processes through the ledger, and fails with `LEDGER_UNAVAILABLE`
   * if it cannot. `process` keeps leases within this process. Default: `auto`, which is `process` for a pool that is
   * given a `probe`, and otherwise `host`.
   */
  scope?: 'auto' | 'host' | 'process';
  probe?: Probe;
  /** Is called once for each warning. A warning about a job comes once for each job. Default: `process.emitWarning`. */
  onWarning?: (warning: Warning) => void;
}

export interface LeaseRequest {
  /**
   * The memory to reserve on each device. 0 reserves nothing, and shares a device. For `spawn` and `run`, `auto` learns
   * the size from the job's earlier runs. Default: the pool's `minFree`, with the device to itself.
   */
  vram?: Size;
  /** For `spawn` and `run`: the job's name in the history. Default: a digest of its command, arguments and folder. */
  key?: string;
  /** The number of devices, which are granted together or not at all. Default: 1. */
  gpus?: number;
  /** Limits this request to some of the pool's devices, by index or UUID. */
  devices?: (number | string)[];
  /** Higher goes first. Default: 0. */
  priority?: number;
  /**
   * Marks a job that is not expected to end, such as a server, so that no card is drained to wait for it. Default:
   * false.
   */
  resident?: boolean;
  /** Default: the pool's `placement`. */
  placement?: Placement;
  /**
   * Is called while the lease is idle, when a request of the same or a higher priority needs its memory. Free the
   * memory, and then release or shrink the lease. If you have not done so after 5 s, another lease is asked, and this
   * lease is not asked again for a minute. No lease is asked for a request that only tries once, or that would still
   * not fit.
   */
  onEvict?: (lease: Lease) => unknown;
  /**
   * Stops the job's processes if they are measured to use more than `vram`. It never stops this process. Default:
   * false.
   */
  enforce?: boolean;
  /** The time from SIGTERM to SIGKILL whenever the job is stopped. Default: 10000, and 5000 for `enforce`. */
  graceMs?: number;
  /**
   * What processes started with `lease.env` may allocate past `vram`. By default they are guarded, and get any memory
   * that no other lease has reserved. `true` refuses all memory past `vram`. `'count'` only counts their memory, and
   * `false` loads no library into them. Setting `VRAMKIT_LIMIT` to 1 or 0 makes `true` or `false` the default.
   */
  limit?: boolean | 'count';
  /** The job's name, which every user of the host can see. At most 200 characters. */
  label?: string;
  /** How long the request may wait. Default: the pool's `acquireTimeoutMs`. */
  timeoutMs?: number;
  /** Aborting it takes the request out of the queue. It does not end a lease that has been granted. */
  signal?: AbortSignal;
  /**
   * Is called whenever the request's place in the queue, or its reason for waiting, changes. If it throws or rejects,
   * the request fails with that error.
   */
  onWait?: (standing: Standing) => void;
}

/** A request's place in the queue, and why it waits. */
export interface Standing {
  /** The place among the waiting requests of all processes that share the ledger. 1 is next. */
  position: number;
  /** `kept`: there is room, but it is kept for an earlier request. */
  code: 'no-room' | 'kept' | 'max-workers';
  reason: string;
}

export interface Lease extends AsyncDisposable {
  readonly id: string;
  /** The first of `devices`. */
  readonly device: Device;
  /** The lease's devices, with their figures from the moment of the grant. */
  readonly devices: Device[];
  /** The lease's size on each device. The guard may reserve more for a while, which `status` shows. */
  readonly vramBytes: number;
  /** The variables to add to the job's environment. Reading this property sets up the guard. */
  readonly env: { CUDA_VISIBLE_DEVICES: string; VRAMKIT_LEASE: string; [name: string]: string };
  /**
   * Counts the memory of process `pid` and its descendants as this lease's. Only the latest 1,000 attached pids count.
   */
  attach(pid: number): Promise<void>;
  /** Starts a program under this lease, without a shell. Its `signal`, `timeout` and `kill` stop no other program. */
  spawn(command: string, args?: readonly string[], options?: SpawnOptions): Promise<ChildProcess>;
  /** Says that the job will allocate no more, so that the unused part of its size becomes available to others. */
  markAllocated(): Promise<void>;
  /**
   * Changes `vramBytes`, and the job's limit if it has one. The job may use the new size once the promise has resolved.
   * Calls take effect in the order in which they were made.
   *
   * Growing waits in the queue for room on the lease's own devices. If it fails, the lease keeps its size. After
   * `markAllocated`, a resize to any size waits in that way.
   *
   * Shrinking takes effect at once, but never goes below what the job may be using, or what nested leases have
   * reserved. Where the job's usage cannot be measured, pass `freed: true` to promise that it uses no more than `size`.
   * If one process holds several leases on a card, the driver cannot tell them apart, so it is up to you not to shrink
   * a lease below what its work uses.
   */
  resize(size: Size, options?: { timeoutMs?: number; signal?: AbortSignal; freed?: boolean }): Promise<void>;
  /** Marks the lease as idle or busy, with immediate effect. Only an idle lease is evicted, and a new lease is busy. */
  setIdle(idle: boolean): Promise<void>;
  /** Measures how much memory the job has on its devices now. */
  usage(): Promise<LeaseUsage>;
  /**
   * Resolves when the lease has ended, and never rejects. The usage of attached processes is sampled from the start,
   * but work in this process is sampled only from when you first read this property. Once you have read it, this
   * process stays alive while the lease waits for its last processes to end.
   */
  readonly ended: Promise<LeaseEnd>;
  /**
   * Ends the lease. A second call does nothing. Pass `freed: true` to promise that the lease's memory is back on the
   * card, and not in an allocator's cache. Otherwise vramkit assumes that the process may have kept the memory.
   */
  release(options?: { freed?: boolean }): Promise<void>;
}

/**
 * A child from `pool.spawn`. If `kill` ends the child, or is called after its exit, the job's other processes are
 * stopped.
 */
export type LeasedProcess = ChildProcess & { readonly lease: Lease };

/**
 * Where a usage figure comes from. `exact`: the count of a guarded or limited job's allocations. `process`: the
 * driver's figure for the job's processes, which have no other lease. `estimate`: the lease's share of memory that the
 * driver does not attribute to a single lease.
 */
export type UsageSource = 'exact' | 'process' | 'estimate';

export interface DeviceUsage {
  /** Null while there is no sign of the job on the GPU. */
  usedBytes: number | null;
  source: UsageSource | null;
}

/** `usedBytes` and `source` are those of the device on which the job has the most memory. */
export interface LeaseUsage extends DeviceUsage {
  /** The usage on each device, in the order of `lease.devices`. */
  devices: DeviceUsage[];
}

export interface LeaseEnd {
  /**
   * The most that the job was seen to use on any one device. Null if its memory could never be told from other leases'.
   */
  peakBytes: number | null;
  peakSource: UsageSource | null;
  waitedMs: number;
  ranMs: number;
  /** The job was measured to use more than its `vram`. */
  outgrown: boolean;
  /** `enforce` stopped the job for using more than its `vram`. */
  enforced: boolean;
  /** The cap that `limit` set. Null if the job had no limit, or its allocations were only counted. */
  limitBytes: number | null;
  /**
   * How many allocations the limit or the guard refused, the size of the last of them, and what the job held on that
   * device at the time. Null if none was refused.
   */
  refused: { times: number; askedBytes: number; usedBytes: number } | null;
}

interface ClaimStatus {
  id: string;
  /** The job's id in `vramkit jobs`. Null unless the request is from `vramkit run`. */
  jobId: string | null;
  label: string | null;
  user: string | null;
  /** The process that made the request. Null if that process is in another PID namespace. */
  pid: number | null;
  vramBytes: number;
  resident: boolean;
  /** When the lease was granted, or the request began to wait, in milliseconds since 1970. */
  sinceMs: number;
}

export interface LeaseStatus extends ClaimStatus {
  /** What the lease reserves on each device while the guard lets its job exceed `vramBytes`. Otherwise null. */
  grownToBytes: number | null;
  /** The outer lease that this lease is nested in. */
  parentId: string | null;
  /** The command of `spawn`, or the processes given to `attach`. Empty if they are in another PID namespace. */
  attachedPids: number[];
  /** The command has exited, and the lease goes on for `attachedPids`, which the command left running. */
  leftBehind: boolean;
  /**
   * The lease's holder has not updated it for 4 s: the process is suspended, as by Ctrl-Z, or its event loop is
   * blocked.
   */
  suspended: boolean;
  idle: boolean;
  /** The lease has `onEvict`, or is from `run --preemptible`. */
  evictable: boolean;
  /** The id of the waiting request that has asked this lease to give up its memory. */
  askedToLeaveFor: string | null;
  devices: {
    /** The device's UUID. If it has none, its PCI bus id, or else `index:N`. */
    id: string;
    /** `GPU 0`, or `GPU 0 slice 1`. Null for a device that this process cannot see. */
    label: string | null;
    usedBytes: number | null;
    /** `usedBytes` is the lease's share of memory that the driver does not attribute to a single lease. */
    estimated: boolean;
    /**
     * What the lease has reserved and not allocated yet. Null for a nested lease, since its outer lease covers that.
     */
    heldBackBytes: number | null;
  }[];
}

export interface WaiterStatus extends ClaimStatus {
  gpus: number;
  /** The ids of the devices that it would take, as in a lease's `devices`. */
  devices: string[];
  priority: number;
  position: number;
  reason: string;
}

export interface PoolStatus extends Snapshot {
  leases: LeaseStatus[];
  waiting: WaiterStatus[];
}
