import '../esm-bundle';

export { type Allocation, allocate } from './allocate';
export type { Faults } from './faults';
export { type DriverCounters, type SimulatedCard, type SimulatedGpus, simulateGpus } from './simulate-gpus';
