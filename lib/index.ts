import './esm-bundle';

export * from './capacity';
export { type ErrorCode, type RunResult, VramkitError, type Warning } from './errors';
export type { RunOptions, RunRequest } from './jobs/index';
export type {
  DeviceUsage,
  Lease,
  LeasedProcess,
  LeaseEnd,
  LeaseRequest,
  LeaseStatus,
  LeaseUsage,
  Placement,
  PoolEvents,
  PoolOptions,
  PoolStatus,
  Standing,
  UsageSource,
  WaiterStatus,
} from './leases/index';
export type { Size } from './options/size';
export { GpuPool } from './pool';
export type { DriverProbe } from './probe/driver-probe';
export { createProbe, cudaVersion, snapshot, snapshotSync, type WatchOptions, watch } from './probe/index';
export type { ProbeOptions } from './probe/settings';
export type * from './probe/types';
