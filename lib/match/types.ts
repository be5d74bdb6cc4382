import type { Size } from '../options/size';

/** What a job asks for. It may carry fields of your own. `null` counts as left out. */
export interface Job {
  /** Yours: the matcher does not read it. */
  id?: unknown;
  /** Higher goes first. Default: 0. */
  priority?: number | null;
  /** In milliseconds. Among equal priorities the earliest goes first, and a job with no time last. */
  submittedAt?: number | Date | null;
  /** A worker's `host` or one of its `aliases`. Default: `any`. */
  host?: string | null;
  /** On one card. Default: what `requires` implies; see `effectiveVram`. */
  vram?: Size | null;
  /** Left out, RAM is not checked. */
  ram?: Size | null;
  /** May be a fraction. Default: 0. */
  cpus?: number | null;
  /** The working folder, as the worker names it. `..` is resolved, links are not, and Windows paths ignore letter case. */
  cwd?: string | null;
  requires?: Requirements | null;
}

/** What a worker must be, however idle it is. */
export interface Requirements {
  /** True demands a GPU, false forbids one. Left out, either will do. */
  gpu?: boolean | null;
  /** In Node's or uname's spelling: `x64`, `x86_64`, `amd64`. Default: `any`. */
  arch?: string | null;
  /** Such as `linux`, `win32` or `Darwin`. Default: `any`. */
  os?: string | null;
  /** Each must be among the worker's `tags`. */
  tags?: readonly string[] | null;
}

/** What a worker has. It may carry fields of your own. `null` counts as left out. */
export interface WorkerState {
  host: string;
  /** Other names that a job's `host` may use. Several workers may share one. */
  aliases?: readonly string[] | null;
  /** On the best single card, never the sum over several. */
  freeVramBytes: number;
  /** Held by programs outside the scheduler. For messages only: it is already missing from `freeVramBytes`. */
  foreignVramBytes?: number | null;
  /** Of the largest card. Without it, `preflight` cannot tell that a job is too large. */
  totalVramBytes?: number | null;
  freeRamBytes: number;
  /** The most RAM that its jobs may use. Without it, `preflight` cannot tell that a job asks for too much. */
  totalRamBytes?: number | null;
  idleCpus: number;
  /** The most CPUs that its jobs may use. Without it, `preflight` cannot tell that a job asks for too many. */
  totalCpus?: number | null;
  arch?: string | null;
  os?: string | null;
  /** Default: whether `totalVramBytes` is above 0. */
  gpu?: boolean | null;
  tags?: readonly string[] | null;
  /** The folders that it can reach. With none listed, it reaches all. */
  mountRoots?: readonly string[] | null;
  /** When false, `pickWorker` skips it and `contentionWarning` sees no room on it. Default: true. */
  online?: boolean | null;
}

export interface Margins {
  /** Kept free on the card. Default: 1 GiB. */
  vram?: Size;
  /** Kept free in RAM. Default: 1 GiB. */
  ram?: Size;
  /** How many more CPUs than are idle a job may ask for. Default: 2. */
  cpus?: number;
}

/** The checks, in the order in which they are made. */
export type SkipReason = 'host' | 'arch' | 'os' | 'gpu' | 'tags' | 'cwd' | 'vram' | 'ram' | 'cpus';

export interface Reason {
  /** The check that failed; `busy` from `contentionWarning`. */
  code: SkipReason | 'busy';
  message: string;
}
