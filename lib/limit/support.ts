// Where a limit and the guard work.

import { release } from 'node:os';
import { ADDON_REMEDY, native } from '../native';
import type { Device, Snapshot } from '../probe/types';
import { setting } from '../text/advice';
import { printable } from '../text/printable';
import { LIBRARY_NAME, libraryPath } from './library';

const OLDEST_DRIVER = 535;
/** The newest whose headers native/limit/preload/nvidia_abi.h has been held against. */
export const NEWEST_CHECKED_DRIVER = 595;

export type Driver = Pick<Snapshot, 'simulated' | 'driverVersion'>;

export interface Host {
  platform: string;
  arch: string;
  kernel: string;
}

/** Why a job on these devices cannot be limited, with the remedy if there is one; null if it can. */
export function limitObstacle(
  { simulated, driverVersion }: Driver,
  devices: Device[],
  { platform, arch, kernel }: Host = { platform: process.platform, arch: process.arch, kernel: release() },
): string | null {
  if (platform !== 'linux' || !['x64', 'arm64'].includes(arch)) {
    return `limits need Linux on x64 or arm64, and this is ${platform === 'win32' ? 'Windows' : platform} on ${arch}.`;
  }
  if (!native().addon) return `limits need vramkit's addon, which did not load. ${ADDON_REMEDY}`;
  if (!libraryPath()) return `${LIBRARY_NAME} is missing from beside the addon. ${ADDON_REMEDY}`;
  if (simulated) return null;

  if (/microsoft/i.test(kernel))
    return "under WSL2, memory is taken through Windows' driver, where it cannot be counted.";
  if (!(Number.parseInt(driverVersion ?? '', 10) >= OLDEST_DRIVER)) {
    const found = driverVersion ? `this is ${printable(driverVersion)}` : 'its version here is unknown';
    return `limits need NVIDIA's driver ${OLDEST_DRIVER} or later, and ${found}. Update the driver.`;
  }
  if (devices.some(({ unifiedMemory }) => unifiedMemory)) {
    return "this GPU uses the host's RAM, and only video memory can be counted.";
  }
  const slices = devices.filter(({ uuid }) => uuid?.startsWith('MIG-'));
  if (new Set(slices.map(({ pciBusId }) => pciBusId)).size < slices.length) {
    return 'a limit is kept for each card, and so cannot tell two MIG slices of one card apart. Take a lease for each.';
  }
  return null;
}

/** Why a job on these devices runs unguarded; null if it is guarded. Nobody asked for the guard, so it takes no risk. */
export function guardObstacle(driver: Driver, devices: Device[]): string | null {
  const isUnchecked = !driver.simulated && Number.parseInt(driver.driverVersion ?? '', 10) > NEWEST_CHECKED_DRIVER;
  const unchecked = `this driver is newer than those that vramkit has been checked against (up to ${NEWEST_CHECKED_DRIVER}). Update vramkit, or use ${setting('--limit', 'limit: true')} if \`vramkit doctor\` finds that it works.`;
  return limitObstacle(driver, devices) ?? (isUnchecked ? unchecked : null);
}
