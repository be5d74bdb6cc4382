import type { Warning } from '../errors';
import type { GpuPool } from '../pool';
import type { Clock } from '../process/index';
import type { IdleDelay } from './idle-delay';
import type { NestedWait } from './nested-calls';
import type { ModelEvents } from './types';

/** What all models of a cache share. */
export interface CacheContext {
  pool: GpuPool;
  backfillMs: number;
  idleDelay: IdleDelay;
  clock: Clock;
  nestedWaits: Set<NestedWait>;
  warn(warning: Warning): void;
  emit<Name extends keyof ModelEvents>(name: Name, ...event: ModelEvents[Name]): void;
  /** A model has changed its state, or a nested call has begun or ceased to wait. Each model looks at its waiting calls again. */
  onChange(): void;
}
