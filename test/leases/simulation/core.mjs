// The parts of the built product that the simulation drives.
export { ANSWER_MS, askerOf } from '../../../dist/leases/decide/eviction.js';
export { Forecasts } from '../../../dist/leases/decide/forecasts.js';
export { hostState } from '../../../dist/leases/host-state.js';
export { endLease } from '../../../dist/leases/job/end-lease.js';
export { Publisher } from '../../../dist/leases/job/publisher.js';
export { MemoryLedger } from '../../../dist/leases/ledger/memory-ledger.js';
export { leasableDevices } from '../../../dist/leases/model/devices.js';
export { leftoversOf } from '../../../dist/leases/model/leftovers.js';
export { updateAsks } from '../../../dist/leases/queue/asks.js';
export { growthWaiter, newWaiter, resizedLease } from '../../../dist/leases/queue/claims.js';
export { commitMark, storeFloorsOf } from '../../../dist/leases/queue/commit.js';
export { runRound } from '../../../dist/leases/queue/round.js';
export { isBackAt, levelsFor } from '../../../dist/leases/usage/card-level.js';
export { leastSizeOf } from '../../../dist/leases/usage/least-size.js';
