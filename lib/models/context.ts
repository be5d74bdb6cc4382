import type { Warning } from '../errors';
import type { GpuPool } from '../pool';
import type { Clock } from '../process/index';
import type { IdleDelay } from './idle-delay';
import type { ModelEvents } from './types';

/** What all models of a cache share. */
export interface CacheContext {
  pool: GpuPool;
  backfillMs: number;
  idleDelay: IdleDelay;
  clock: Clock;
  warn(warning: Warning): void;
  emit<Name extends keyof ModelEvents>(name: Name, ...event: ModelEvents[Name]): void;
  /** Some model has begun to drain, takes calls again, or has been unloaded. Waiting calls may now be able to run. */
  onChange(): void;
}
