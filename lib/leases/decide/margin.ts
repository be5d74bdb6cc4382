// How much memory a request leaves free on a card. Pure.
import { GiB } from '../../text/quantities';
import type { Claim, Margin } from '../model/entries';
import type { Availability } from './availability';

/** On Windows, CUDA can allocate 1 to 3 GiB less than the driver reports as free. */
const windowsMarginBytes = (cardBytes: number) => Math.min(3 * GiB, Math.max(GiB, Math.round(cardBytes / 10)));

/**
 * The margin on one device. The user's margin always applies. Windows' default margin is there to protect other leases,
 * so it does not apply to a lease that is alone on its card.
 */
export function marginOn({ device, memory }: Availability, margin: Margin, neighbours: Claim[]): number {
  // A nested lease needs no margin, because the outermost lease has already left it free.
  if (memory?.isNested) return 0;
  if (!margin.hasWindowsMargin || neighbours.length === 0) return margin.marginBytes;
  return windowsMarginBytes(device.device.memory?.totalBytes ?? 0);
}
