import '../esm-bundle';

export { checkCwd, contentionWarning, preflight } from './admission';
export { type DescribeHostOptions, describeHost, type HostState } from './describe-host';
export { effectiveVram, explainSkip, fits, pickNextJob, pickWorker } from './pick';
export type * from './types';
