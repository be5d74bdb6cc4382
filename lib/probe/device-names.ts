// How users and CUDA name devices.
import { satisfying } from '../options/check';

interface Named {
  index: number;
  uuid: string | null;
}

export const checkDeviceName = satisfying<number | string>(
  'an index or a UUID',
  (value) => (Number.isSafeInteger(value) && (value as number) >= 0) || (typeof value === 'string' && value !== ''),
);

/** By its UUID, or by a start of it that no other device has. */
export function findByUuid<T extends Named>(devices: T[], start: string): T | undefined {
  const wanted = start.toLowerCase();
  const matches = devices.filter(({ uuid }) => uuid?.toLowerCase().startsWith(wanted));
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
