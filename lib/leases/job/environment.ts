import { isSlice, type LeasableDevice } from '../model/devices';
import type { Claim } from '../model/entries';
import type { PoolSettings } from '../options';
import type { Lease } from '../types';

const THREAD_CAPS = [
  'OMP_NUM_THREADS',
  'MKL_NUM_THREADS',
  'OPENBLAS_NUM_THREADS',
  'NUMEXPR_NUM_THREADS',
  'VECLIB_MAXIMUM_THREADS',
];

export const isNamedByIndex = (devices: LeasableDevice[], { indices }: PoolSettings) =>
  devices.some((each) => !isSlice(each) && (indices || each.device.uuid === null));

/** The variables that a lease adds to its job's environment. */
export function environment(
  { id, parentId, outerIds }: Claim,
  devices: LeasableDevice[],
  settings: PoolSettings,
): Lease['env'] {
  const byIndex = isNamedByIndex(devices, settings);
  const { threadsPerWorker } = settings;
  return {
    CUDA_VISIBLE_DEVICES: devices.map(({ device }) => (byIndex ? device.index : device.uuid)).join(','),
    // CUDA's indices equal the driver's only with this setting.
    ...(byIndex && { CUDA_DEVICE_ORDER: 'PCI_BUS_ID' }),
    VRAMKIT_LEASE: id,
    ...(parentId !== null && { VRAMKIT_OUTER_LEASES: [parentId, ...outerIds].join(',') }),
    ...(threadsPerWorker && Object.fromEntries(THREAD_CAPS.map((name) => [name, String(threadsPerWorker)]))),
  };
}
