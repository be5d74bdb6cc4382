// How much memory a request leaves free on a card. Pure.
import { GiB } from '../../text/quantities';
import type { Claim, Margin } from '../model/entries';
import type { Availability } from './availability';

/** Under Windows' driver, CUDA can give 1 to 3 GiB less than the driver calls free. */
const windowsMarginBytes = (cardBytes: number) => Math.min(3 * GiB, Math.max(GiB, Math.round(cardBytes / 10)));

/** A margin that the user gave always applies. Windows' default protects neighbours, so a lease that is alone has none. */
export function marginOn({ device, memory }: Availability, margin: Margin, neighbours: Claim[]): number {
  // The outermost lease has left the margin already.
  if (memory?.isNested) return 0;
  if (!margin.hasWindowsMargin || neighbours.length === 0) return margin.marginBytes;
  return windowsMarginBytes(device.device.memory?.totalBytes ?? 0);
}
