export { type AnalyzeLeakOptions, analyzeLeak } from './analyze';
export type * from './types';
