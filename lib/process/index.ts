export { statusOfSignal } from './exit-status';
export { type FamilyMarks, ProcessFamily } from './family';
export { isUnderNohup } from './nohup';
export { adoptOrphans } from './orphans';
export { showInterruptToShell } from './shell';
export { isHostNamespace, type ProcessId, type ProcessTable, pidNamespace, processTable } from './table';
export { identify, isRunning, lineage, trySignal } from './tree';
