// A job is a program under a lease. docs/architecture.md says how these files fit together.
export { JobControl } from './control';
export { type Detached, detach, rerunOf } from './detach';
export { checkEncoding, Foreground, statusOfFailure } from './foreground';
export { Job } from './job';
export { readLog } from './log';
export { ownLogoutWarning } from './logout';
export { OUR_FAILURE } from './record';
export { type RunOptions, type RunRequest, runToEnd } from './run-to-end';
export type { RunningJob } from './running-job';
export { type SpawnControl, spawnJob } from './spawn';
export { JobReader, leftRunning, type SeenJob } from './store/reader';
export type * from './types';
export { spawnUnder } from './under-lease';
export { confineVulkan } from './vulkan';
