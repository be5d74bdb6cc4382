// Warnings about a host or a grant that the user should see, though they stop nothing. Pure.

import type { Warning } from '../../errors';
import type { Device, Snapshot } from '../../probe/types';
import { setting } from '../../text/advice';
import { formatBytes } from '../../text/quantities';
import { type LeasableDevice, outOfService } from '../model/devices';
import type { LeaseEntry } from '../model/entries';
import { OUT_OF_SERVICE } from './reasons';
import type { HostState } from './state';

/**
 * A request without a size expects a whole card, so it is warned if programs without a lease hold more than this
 * fraction.
 */
const MOST_OUTSIDERS_SHARE = 0.1;

const REMEDIES = { 'needs-reset': 'nvidia-smi --gpu-reset -i', prohibited: 'nvidia-smi -c DEFAULT -i' };

export function outOfServiceNotices(devices: LeasableDevice[]): Warning[] {
  return devices.flatMap((device) => {
    const cause = outOfService(device);
    if (!cause) return [];
    const { index } = device.card;
    const message = `GPU ${index} ${OUT_OF_SERVICE[cause]}, so it is not leased. As root: ${REMEDIES[cause]} ${index}`;
    return { code: 'DEVICE_OUT_OF_SERVICE', message };
  });
}

export function outsiderNotices(lease: LeaseEntry, devices: LeasableDevice[], state: HostState): Warning[] {
  const { reservation } = lease;
  if (reservation.kind === 'sized' || reservation.minFreeBytes !== null || state.nesting.parentOf(lease)) return [];
  return devices.flatMap(({ label, memoryId, device }) => {
    const account = state.accounts.get(memoryId);
    // A GPU that shares the host's RAM gets no warning, because some of that RAM is always in use.
    if (!account || device.unifiedMemory) return [];
    const outsiderBytes = account.outsideBytes - account.ownCacheBytes;
    if (outsiderBytes <= MOST_OUTSIDERS_SHARE * account.capacityBytes) return [];
    const message =
      `programs without a lease hold ${formatBytes(outsiderBytes)} of ${label}, so this job has only ` +
      `${formatBytes(account.freeBytes)} there. To wait for more, give ${setting('--vram or --min-free', 'vram or minFree')}.`;
    return { code: 'DEVICE_SHARED', message };
  });
}

/**
 * Warns if a card with a lower index has failed. CUDA skips such a card and the driver does not, so their indices
 * differ.
 */
export function numberingNotice(leased: LeasableDevice[], { devices }: Snapshot): Warning | undefined {
  const lastIndex = Math.max(...leased.map(({ card }) => card.index));
  const isSound = (card: Device) => !card.needsReset && (card.memory || card.migEnabled);
  if (devices.filter((card) => card.index < lastIndex && isSound(card)).length >= lastIndex) return undefined;
  const message =
    `a card before GPU ${lastIndex} is lost or cannot be read, so CUDA may number the others otherwise than the driver, and a ` +
    `job that is given an index may run on a card that it has not leased. Leave out ${setting('--indices', 'indices')}, or repair the card.`;
  return { code: 'AMBIGUOUS_INDICES', message };
}
