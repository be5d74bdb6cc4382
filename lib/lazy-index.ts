// The package's entry: the values of index.ts, each loaded when it is first read. Opening all their modules would slow
// every start.
import './esm-bundle';

const capacity = () => require('./capacity');
const errors = () => require('./errors');
const probe = () => require('./probe/index');

const MODULES: Record<keyof typeof import('./index'), () => Record<string, unknown>> = {
  createProbe: probe,
  cudaVersion: probe,
  deriveConcurrency: capacity,
  GpuPool: () => require('./pool'),
  LatencyWindow: capacity,
  snapshot: probe,
  snapshotSync: probe,
  VramkitError: errors,
  watch: probe,
  WorkerCapacity: capacity,
};

for (const [name, load] of Object.entries(MODULES)) {
  // A program's own tests may replace one.
  const set = (value: unknown) => Object.defineProperty(exports, name, { value, writable: true });
  Object.defineProperty(exports, name, { enumerable: true, configurable: true, get: () => load()[name], set });
}

// Never run. Node reads this line as text, to learn which names an `import` may ask for.
if (!exports) module.exports = require('./index');
