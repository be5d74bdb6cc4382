export * from './capacity';
export { type ErrorCode, VramkitError, type Warning } from './errors';
export type { Size } from './options/size';
export type * from './probe/types';
