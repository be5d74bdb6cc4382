// How users and CUDA name devices.
import { satisfying } from '../options/check';

interface Named {
  index: number;
  uuid: string | null;
  gpuInstanceId?: number | null;
  migDevices?: Named[];
}

/** `MIG-<GPU UUID>/<GPU instance>/<compute instance>`, a slice's only name before driver 470, which CUDA still takes. */
const SLICE_PATH = /^MIG-(?:GPU-)?([^/]+)\/(\d+)\/(\d+)$/i;

// By the slice's UUID, which names the same compute instance for as long as it exists.
const computeInstances = new Map<string | null, number>();

/** Lets a slice that a source has read be found by its compute instance's id. */
export function noteComputeInstance(uuid: string | null, id: number | null): void {
  if (uuid !== null && id !== null) computeInstances.set(uuid, id);
}

export const checkDeviceName = satisfying<number | string>(
  'an index or a UUID',
  (value) => (Number.isSafeInteger(value) && (value as number) >= 0) || (typeof value === 'string' && value !== ''),
);

function findByPath<T extends Named>(devices: T[], name: string): T | undefined {
  const [, cardUuid, gpuInstance, computeInstance] = SLICE_PATH.exec(name) ?? [];
  const card = cardUuid === undefined ? undefined : findByUuid(devices, `GPU-${cardUuid}`);
  // Where no source has told the ids, they are those that the driver hands out: from 0, in order.
  const slice = card?.migDevices
    ?.filter(({ gpuInstanceId }) => gpuInstanceId === Number(gpuInstance))
    .find(({ uuid }, position) => (computeInstances.get(uuid) ?? position) === Number(computeInstance));
  return slice && devices.find(({ uuid }) => uuid === slice.uuid);
}

/** By its UUID, by a start of it that no other device has, or as `MIG-<GPU UUID>/<gi>/<ci>`. `devices` has cards and slices. */
export function findByUuid<T extends Named>(devices: T[], start: string): T | undefined {
  const wanted = start.toLowerCase();
  const matches = devices.filter(({ uuid }) => uuid?.toLowerCase().startsWith(wanted));
  if (matches.length === 0) return findByPath(devices, start);
  return matches.length === 1 ? matches[0] : matches.find(({ uuid }) => uuid?.length === wanted.length);
}

/**
 * `CUDA_VISIBLE_DEVICES` as CUDA reads it: an index is the number that an entry starts with, a bad entry ends the
 * list, and a repeat empties it. `all` is the cards and their slices.
 */
export function readVisibleDevices<T extends Named>(
  value: string | undefined,
  cards: T[],
  all: T[],
): { devices: T[]; byIndex: boolean } {
  if (value === undefined) return { devices: cards, byIndex: false };
  const entries = value.split(',').map((entry) => entry.trim());
  const isUuid = (entry: string) => /^(GPU|MIG)-/.test(entry);
  const devices: T[] = [];
  let byIndex = false;
  for (const entry of entries) {
    const device = isUuid(entry) ? findByUuid(all, entry) : cards.find(({ index }) => index === parseInt(entry, 10));
    if (!device) break;
    if (devices.includes(device)) return { devices: [], byIndex };
    devices.push(device);
    byIndex ||= !isUuid(entry);
  }
  return { devices, byIndex };
}
