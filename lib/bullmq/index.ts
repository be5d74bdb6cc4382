import '../esm-bundle';

// Before the rest, so that a missing BullMQ is named before anything tries to load it.
import './peers';

export { GpuQueue } from './queue';
export type * from './types';
export { GpuWorker } from './worker';
