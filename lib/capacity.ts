export { type ConcurrencyOptions, deriveConcurrency } from './capacity/concurrency';
export { LatencyWindow } from './capacity/latency-window';
export type { ModelSlot } from './capacity/slot';
export {
  type ReleaseOptions,
  type SlotOptions,
  WorkerCapacity,
  type WorkerCapacityOptions,
  type WorkerSnapshot,
} from './capacity/worker-capacity';
