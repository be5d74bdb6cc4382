import '../esm-bundle';

export { type AnalyzeLeakOptions, analyzeLeak } from './analyze';
export type { LeakProgress, LeakTestOptions, Load } from './options';
export { runLeakTest } from './run';
export type * from './types';
