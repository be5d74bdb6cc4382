import { VramkitError } from '../errors';
import { integer } from '../options/check';
import { inspector } from '../probe/process-tree';
import type { Device } from '../probe/types';
import type { LeaseEntry } from './entries';
import type { Ledger } from './ledger/index';
import type { PoolSettings } from './options';
import type { Lease } from './types';
import { isSlice, type Unit } from './units';

const THREAD_CAPS = [
  'OMP_NUM_THREADS',
  'MKL_NUM_THREADS',
  'OPENBLAS_NUM_THREADS',
  'NUMEXPR_NUM_THREADS',
  'VECLIB_MAXIMUM_THREADS',
];

function environment(id: string, units: Unit[], { indices, threadsPerWorker }: PoolSettings): Lease['env'] {
  const byIndex = units.some((unit) => !isSlice(unit) && (indices || unit.device.uuid === null));
  return {
    CUDA_VISIBLE_DEVICES: units.map(({ device }) => (byIndex ? device.index : device.uuid)).join(','),
    // Only in this order are CUDA's indices the driver's.
    ...(byIndex && { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' }),
    VRAMKIT_LEASE: id,
    ...(threadsPerWorker && Object.fromEntries(THREAD_CAPS.map((name) => [name, String(threadsPerWorker)]))),
  };
}

/** A grant, as its holder sees it. `onRelease` is called once. */
export function openLease(
  entry: LeaseEntry,
  units: Unit[],
  ledger: Ledger,
  settings: PoolSettings,
  onRelease: () => void,
): Lease {
  const { id, vramBytes } = entry;
  const devices = units.map(({ device }) => structuredClone(device));

  async function release(): Promise<void> {
    if (!ledger.lease(id)) return;
    ledger.removeLease(id, true);
    ledger.announce();
    onRelease();
  }

  return {
    id,
    device: devices[0] as Device,
    devices,
    vramBytes,
    env: environment(id, units, settings),
    async attach(pid) {
      integer(1)(pid, 'pid');
      const held = ledger.lease(id);
      if (!held)
        throw new VramkitError(
          'LEASE_RELEASED',
          `cannot attach pid ${pid}: the lease has been released. Acquire a new one.`,
        );
      const startTicks = inspector()(pid)?.startTicks ?? null;
      if (held.attached.some((root) => root.pid === pid && root.startTicks === startTicks)) return;
      ledger.amendLease(id, { attach: { pid, startTicks } });
      if (!held.spawned) ledger.announce(); // a tree that has run for a while may have allocated already
    },
    async markAllocated() {
      if (ledger.lease(id)?.allocated !== false) return;
      ledger.amendLease(id, { allocated: true });
      ledger.announce();
    },
    release,
    // Node gained the symbol in 20.4.
    [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: release,
  } as Lease;
}
