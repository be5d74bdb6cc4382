import type { Warning } from '../errors';
import type { Lease } from '../leases/index';
import type { Size } from '../options/size';
import type { GpuPool } from '../pool';

/** These may be given for the whole cache, and for one model. */
interface ModelDefaults {
  /** Unloads a model that has had no call for this long. Default: it stays until its room is needed. */
  idleTtlMs?: number;
  /** A model keeps its priority for this long after its last call, and then gives way to any request. Default: 60000. */
  keepPriorityMs?: number;
  /** A load that has its memory goes on when its callers give up, so that one who tries again is served. Default: false. */
  finishLoads?: boolean;
}

export interface ModelCacheOptions extends ModelDefaults {
  pool: GpuPool;
  /** For how long a model waits for room before busy models in its way stop taking calls. Default: 1000. */
  backfillMs?: number;
  /** Hears of what goes wrong outside a call, such as a crash. Default: `process.emitWarning`. */
  onWarning?: (warning: Warning) => void;
}

interface CommonDefinition<Model> extends ModelDefaults {
  /** Reserved on each device while it is loaded. `auto` measures it, the first time with a card to itself. */
  vram: Size | 'auto';
  /** Once loaded, it is unloaded only by `unload` and `close`. Default: false. */
  pinned?: boolean;
  /** This many different devices. Default: 1. */
  gpus?: number;
  /** Narrows the pool's devices. */
  devices?: (number | string)[];
  /** Of calls that give none. Default: 0. */
  priority?: number;
  /** From the grant of its lease until it is ready. Default: 600000. */
  loadTimeoutMs?: number;
  /** What it is known by in the history. Default: its name, with a digest of its program and working folder. */
  key?: string;
  /** The most calls that run at once. Others wait in the order of their coming. Default: any number. */
  concurrency?: number;
  /** Whether it has work that no call shows, such as a queue of its own. While it has, it is not evicted. */
  busy?(model: Model): boolean | Promise<boolean>;
}

/** A model that lives in this process. */
export interface InProcessDefinition<Model> extends CommonDefinition<Model> {
  /** Loads it on `lease.device`. `signal` aborts when the load has timed out, or no call waits for it any more. */
  load(lease: Lease, signal: AbortSignal): Model | Promise<Model>;
  /** Its memory must be free when this returns. */
  unload(model: Model): unknown;
  /** `load` and `unload` only steer another program, and the memory is in that program's process. Default: false. */
  external?: boolean;
}

/** A model that a child process serves over HTTP, on 127.0.0.1. */
export interface ServerDefinition extends CommonDefinition<ModelServer> {
  /** Started without a shell. */
  command: string;
  /** `port` is free, and the server must listen on it. */
  args(address: { port: number }): readonly (string | number)[];
  /** The path that answers with a 2xx status once the model is ready. Default: `/health`. */
  health?: string;
  /** Added to this process's environment. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  /** Between SIGTERM and SIGKILL. Default: 3000. */
  graceMs?: number;
  /** A program and its arguments that end a server which signals do not reach, such as `['docker', 'stop', 'chat']`. */
  stop?: readonly (string | number)[] | ((address: { port: number }) => readonly (string | number)[]);
  /** Hears its standard output and standard error. Default: only their end is kept, for error messages. */
  onOutput?(text: string): void;
}

/** What a call gets of a server. */
export interface ModelServer {
  /** `http://127.0.0.1:PORT` */
  readonly url: string;
  readonly port: number;
  readonly pid: number;
}

export interface UseOptions {
  /** Gives up the wait. It does not end a job that has begun. */
  signal?: AbortSignal;
  /** For room and the load together. Default: the pool's `acquireTimeoutMs` for room, and then `loadTimeoutMs`. */
  timeoutMs?: number;
  /** Of the request for room, if the model has to be loaded. Default: the model's. */
  priority?: number;
}

/** `call` is for `use`, and `warm` for `warm`. */
export type LoadReason = 'call' | 'warm';

/**
 * `evicted`: another request needed its memory. `idle`: its `idleTtlMs` passed. `requested`, `removed` and `closed`: by
 * `unload`, `remove` and `close`. `exited` and `unhealthy`: its server ended, or kept failing its health check.
 */
export type UnloadReason = 'evicted' | 'idle' | 'requested' | 'removed' | 'closed' | 'exited' | 'unhealthy';

export interface ModelEvents {
  /** A model is ready. `loadMs` is the time since it got its memory. */
  load: [{ name: string; reason: LoadReason; loadMs: number }];
  /** A model is gone, and its lease with it. */
  unload: [{ name: string; reason: UnloadReason }];
}

/** `waiting` is for room. `draining` is loaded, and holds new calls back so that it can be unloaded. */
export type ModelState = 'unloaded' | 'waiting' | 'loading' | 'loaded' | 'draining' | 'unloading';

export interface ModelStatus {
  name: string;
  state: ModelState;
  pinned: boolean;
  /** Calls that run. */
  inUse: number;
  /** Calls that wait for it. */
  waiting: number;
  /** How often it has been loaded. */
  loads: number;
  /** Null while it has no lease. So is `vramBytes`, which is 0 while an `auto` model is first measured. */
  leaseId: string | null;
  vramBytes: number | null;
  /** Its cards' indices. */
  devices: number[];
  /** Why it is `waiting`, else null. */
  reason: string | null;
}
