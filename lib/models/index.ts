import '../esm-bundle';

export { ModelCache } from './cache';
export type * from './types';
