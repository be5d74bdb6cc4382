// A job is a program under a lease. docs/architecture.md says how these files fit together.
export { type ForegroundJob, runInForeground } from './foreground';
export { Job, type JobOptions } from './job';
export { OUR_FAILURE } from './record';
export type { RunningJob } from './running-job';
export { type SpawnControl, spawnJob } from './spawn';
export type * from './types';
