// All that the rest of vramkit may use of the leases. docs/architecture.md says how the folders here fit together.
export type * from './events';
export { thisProcess } from './host-state';
export {
  hasPrograms,
  limitLease,
  markExternal,
  markSettled,
  peakOf,
  releaseAfterJob,
  setEvictionStage,
} from './job/handle';
export type { KeeperOptions } from './job/job-processes';
export type { HeldLease } from './job/lease';
export { hasGpuOpen } from './job/left-behind';
export { hostLimitDefault } from './job/limit';
export { LOCK_FD, marksOf } from './job/marks';
export type { Terms } from './job/terms';
export { Folder as LedgerFolder, ledgerPath } from './ledger/folder';
export { cudaCards, type LeasableDevice, leasableDevices } from './model/devices';
export { LONGEST_LABEL, sum } from './model/entries';
export { namedDevices, noDevices, visibleDevices } from './model/selection';
export { type OpenPool, openPool } from './open-pool';
export {
  checkDrainOptions,
  checkLabel,
  checkPlacement,
  checkPoolOptions,
  checkPriority,
  checkRequest,
  checkScope,
  checkVram,
} from './options';
export { AutoSize, type Retry, type SizeChoice } from './queue/auto-size';
export { Deadline } from './queue/deadline';
export type { Room } from './report/room';
export { hostStatus, measureRoom } from './report/without-pool';
export type * from './types';
export { treeUsage } from './usage/tree-usage';
