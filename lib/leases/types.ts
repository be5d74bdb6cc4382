import type { ChildProcess, SpawnOptions } from 'node:child_process';
import type { Warning } from '../errors';
import type { Size } from '../options/size';
import type { Device, Probe, Snapshot } from '../probe/types';

export type Placement = 'pack' | 'spread';

export interface PoolOptions {
  /** Indices or UUIDs. Default: those that `CUDA_VISIBLE_DEVICES` leaves. */
  devices?: (number | string)[];
  /**
   * What a request without `vram` needs and reserves. Default: it reserves nothing, and needs half of the card or of its
   * parent's lease; with `workersPerDevice` above 1, it needs 5% of the card.
   */
  minFree?: Size;
  /**
   * Kept free on every device. Default: 0; on Windows and WSL2, a tenth of the card, between 1 and 3 GiB, unless the
   * lease would be the only one there.
   */
  margin?: Size;
  /** The most leases that may share a device with one of this pool's. Default: 1 without `vram`, else no limit. */
  workersPerDevice?: number;
  /** The most leases that this pool holds at once. Default: no limit. */
  maxWorkers?: number;
  /** A request that cannot be granted now fails with `QUEUE_FULL` if this many of the pool's wait already. Default: no limit. */
  maxWaiting?: number;
  /** Sets `OMP_`, `MKL_`, `OPENBLAS_` and `NUMEXPR_NUM_THREADS`, and `VECLIB_MAXIMUM_THREADS`, in `lease.env`. */
  threadsPerWorker?: number;
  /** Default: wait for ever. 0 tries once. */
  acquireTimeoutMs?: number;
  /** How often a waiter is looked at when no lease has ended. Default: 1000. */
  pollIntervalMs?: number;
  /** For how long later requests may pass one that does not fit yet. Default: 30000. */
  backfillMs?: number;
  /**
   * For how long a lease that nothing measures is held back in full, since what has grown on the card may be another
   * program's. A model's lease settles once it has loaded. Default: 60000 on Windows and WSL2, else 0.
   */
  settleMs?: number;
  /** Name cards in `lease.env` by index, for programs that cannot read UUIDs. Default: false. */
  indices?: boolean;
  /** `pack` takes the card that fits most tightly, and `spread` the freest. Default: `pack`. */
  placement?: Placement;
  /**
   * Whose leases count. `host` uses the host's ledger, and fails with `LEDGER_UNAVAILABLE` if it cannot. `process` keeps
   * leases to this process. Default: `auto`, which is `process` for a pool that is given a `probe`, and else `host`.
   */
  scope?: 'auto' | 'host' | 'process';
  probe?: Probe;
  /** Hears each warning once, and one about a job once for each job. Default: `process.emitWarning`. */
  onWarning?: (warning: Warning) => void;
}

export interface LeaseRequest {
  /**
   * Reserved on each device. Default: the pool's `minFree`, and the device to itself. For `spawn` it may be `auto`:
   * learnt from the job's earlier runs. 0 reserves nothing, and shares a device.
   */
  vram?: Size;
  /** For `spawn`: what the job is known by in the history. Default: a digest of its command, arguments and folder. */
  key?: string;
  /** This many different devices, all at once. Default: 1. */
  gpus?: number;
  /** Narrows the pool's devices. */
  devices?: (number | string)[];
  /** Higher goes first. Default: 0. */
  priority?: number;
  /** A server that is not expected to end, so other requests do not wait for it to. Default: false. */
  resident?: boolean;
  /** Default: the pool's. */
  placement?: Placement;
  /**
   * Makes the lease evictable. Called while it is idle, when a waiter of the same or a higher priority needs its room.
   * Free the memory, then release or shrink the lease. After 5 s another is asked, and this one is left alone for a
   * minute. Nobody is asked for a request that only tries once, or that would still not fit.
   */
  onEvict?: (lease: Lease) => unknown;
  /** End the job's processes if they are measured to outgrow `vram`. Never this process itself. Default: false. */
  enforce?: boolean;
  /** Whenever the job's processes are stopped: the time from the polite signal to SIGKILL. Default: 10000; for `enforce`, 5000. */
  graceMs?: number;
  /**
   * What the processes that are started with `lease.env` may take past `vram`. By default they are guarded: they get
   * what no other lease has reserved. `true` refuses them all of it. `'count'` only counts their memory, and `false`
   * loads no library into them. `VRAMKIT_LIMIT` set to 1 or 0 makes `true` or `false` the default.
   */
  limit?: boolean | 'count';
  /** Shown to every user of the host. At most 200 characters. */
  label?: string;
  /** Default: the pool's `acquireTimeoutMs`. */
  timeoutMs?: number;
  /** Gives up the place in the queue. It does not end a lease that has been granted. */
  signal?: AbortSignal;
  /** Called whenever the place in the queue or the reason changes. If it throws or rejects, the request fails with that error. */
  onWait?: (standing: Standing) => void;
}

/** Where a request stands, and why it waits. */
export interface Standing {
  /** Among all waiters that share the ledger. 1 is next. */
  position: number;
  /** `kept`: there is room, but it is kept for an earlier request. */
  code: 'no-room' | 'kept' | 'max-workers';
  reason: string;
}

export interface Lease extends AsyncDisposable {
  readonly id: string;
  /** The first of `devices`. */
  readonly device: Device;
  /** As measured for the grant. */
  readonly devices: Device[];
  /** Its size on each device. The guard may reserve more for a while, which `status` shows. */
  readonly vramBytes: number;
  /** Add this to the job's environment. Reading it sets up the guard. */
  readonly env: { CUDA_VISIBLE_DEVICES: string; VRAMKIT_LEASE: string; [name: string]: string };
  /** From now on the lease's memory is that of this process and its descendants. The newest 1,000 calls count. */
  attach(pid: number): Promise<void>;
  /** Starts a program under this lease, without a shell. Its `signal`, `timeout` and `kill` stop its own processes only. */
  spawn(command: string, args?: readonly string[], options?: SpawnOptions): Promise<ChildProcess>;
  /** The job has taken all that it will, so nothing more is held back for it. */
  markAllocated(): Promise<void>;
  /**
   * Changes `vramBytes`, and a limit with it. Once it has resolved, that size is safe to use. Growing waits like a request
   * on the lease's own devices, and leaves the lease as it was if it fails. After `markAllocated` any size is asked for in
   * that way. Calls take effect in the order they were made.
   *
   * Shrinking is at once, though not below what the lease may be using or has lent to nested leases. Where nothing measures
   * the lease, `freed: true` is your word that it uses no more than `size`. The driver gives one figure for all that a
   * process has on a card, so with several leases there it is up to you not to shrink one below its part.
   */
  resize(size: Size, options?: { timeoutMs?: number; signal?: AbortSignal; freed?: boolean }): Promise<void>;
  /** Only an idle lease is evicted. A lease starts busy. The change holds from the call on. */
  setIdle(idle: boolean): Promise<void>;
  /** What the job has on its devices now. */
  usage(): Promise<LeaseUsage>;
  /**
   * Resolves when the lease has ended, and never rejects. Attached processes are sampled from the start; work in this
   * process only from when this is first read. Once it has been read, a lease that only waits for its last processes
   * keeps this process alive.
   */
  readonly ended: Promise<LeaseEnd>;
  /**
   * A second call does nothing. `freed: true` is your word that the lease's memory is back on the card, and in no
   * allocator's cache. Without it, vramkit allows for a process that has kept the memory.
   */
  release(options?: { freed?: boolean }): Promise<void>;
}

/** A child from `pool.spawn`. If `kill` ends it, or comes after its end, the job's other processes are stopped too. */
export type LeasedProcess = ChildProcess & { readonly lease: Lease };

/**
 * `exact`: a guarded or limited job's own count. `process`: the driver lists it for the job's processes, and they have no
 * other lease. `estimate`: it is a share of what several leases have together, or of what no listed process explains.
 */
export type UsageSource = 'exact' | 'process' | 'estimate';

export interface DeviceUsage {
  /** Null while nothing shows the job on the GPU. */
  usedBytes: number | null;
  source: UsageSource | null;
}

/** The figures at the top are those of the device where the job has most. */
export interface LeaseUsage extends DeviceUsage {
  /** In the order of `lease.devices`. */
  devices: DeviceUsage[];
}

export interface LeaseEnd {
  /** The most that was seen on any one device. Null if its memory was never seen apart from other leases'. */
  peakBytes: number | null;
  peakSource: UsageSource | null;
  waitedMs: number;
  ranMs: number;
  /** It was measured to use more than its `vram`. */
  outgrown: boolean;
  /** `enforce` ended it for that. */
  enforced: boolean;
  /** What `limit` held it to. Null if it had no limit, or was only counted. */
  limitBytes: number | null;
  /** How often its limit or the guard refused it, what it last asked for, and what it held on that device then. */
  refused: { times: number; askedBytes: number; usedBytes: number } | null;
}

interface ClaimStatus {
  id: string;
  /** What `vramkit jobs` knows it by. Null unless it is from `vramkit run`. */
  jobId: string | null;
  label: string | null;
  user: string | null;
  /** The process that asked. Null if it is in another PID namespace. */
  pid: number | null;
  vramBytes: number;
  resident: boolean;
  /** When it was granted, or began to wait. Milliseconds since 1970. */
  sinceMs: number;
}

export interface LeaseStatus extends ClaimStatus {
  /** What it reserves on each device while the guard lets its job have more than `vramBytes`. Otherwise null. */
  grownToBytes: number | null;
  /** The lease whose reservation it draws on. */
  parentId: string | null;
  /** The command of `spawn`, or the processes given to `attach`. Empty if they are in another PID namespace. */
  attachedPids: number[];
  /** Its command has ended, and the lease goes on for `attachedPids`, which the command left behind. */
  leftBehind: boolean;
  /** Its holder has shown no sign of life for 4 s: it is suspended, as by Ctrl-Z, or its event loop is blocked. */
  suspended: boolean;
  idle: boolean;
  /** It has `onEvict`, or is from `run --preemptible`. */
  evictable: boolean;
  /** The id of the waiter that has asked it to leave. */
  askedToLeaveFor: string | null;
  devices: {
    /** Its UUID; failing that its PCI bus id, then `index:N`. */
    id: string;
    /** `GPU 0`, or `GPU 0 slice 1`. Null for a device that this process cannot see. */
    label: string | null;
    usedBytes: number | null;
    /** `usedBytes` is a share of what several leases have together, or of what no listed process explains. */
    estimated: boolean;
    /** Null for a nested lease, whose parent holds back for it. */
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
