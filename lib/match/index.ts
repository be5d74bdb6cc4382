export { checkCwd, contentionWarning, preflight } from './admission';
export { effectiveVram, explainSkip, fits, pickNextJob, pickWorker } from './pick';
export type * from './types';
