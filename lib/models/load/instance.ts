// What the two kinds of model have in common.
import type { Lease, LeaseRequest } from '../../leases/index';
import type { GpuPool } from '../../pool';

export interface HealthFailure {
  /** The address, and what it did, in words. */
  message: string;
  /** It took the connection and gave no answer, which a server may also do while it works. */
  isSilent: boolean;
}

/** A loaded model. */
export interface Instance {
  model: unknown;
  lease: Lease;
  /** Frees the memory and the lease. The lease goes also if it throws. */
  unload(): Promise<void>;
  /** Whenever its last running call has ended, once some call has succeeded. */
  afterSuccess?(): void;
  /** A server's, whose lease outlasts its pool. Resolves if that is closed. */
  poolClosed?: Promise<void>;
  /** A server's. Heard before its lease ends. `how` is "exited with status 1", for example. */
  onExit?(listener: (how: string, lastOutput: Promise<string>) => void): void;
  /** A server's. If it is dying, resolves only once `onExit` has said so. */
  confirmAlive?(): Promise<void>;
  /** A server's. Resolves with null if it is healthy. */
  checkHealth?(): Promise<HealthFailure | null>;
  /** The end of what a server has printed. */
  output?(): string;
}

/** A model that has its lease, and is not ready yet. */
export interface Starting {
  lease: Lease;
  /** The end of what a server has printed. */
  output?(): string;
  /** How a server's latest health check failed. */
  healthFailure?(): string | null;
  /** `cancelled` aborts when no call waits any more, and `timedOut` at the limit. If it rejects, the lease is freed. */
  ready(signals: { cancelled: AbortSignal; timedOut: AbortSignal }): Promise<Instance>;
}

export interface Ask {
  pool: GpuPool;
  request: LeaseRequest;
  terms: Parameters<GpuPool['acquireWith']>[1];
}
