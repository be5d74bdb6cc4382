// Writes the messages for allocations that the guard refuses.

import type { Count } from '../../limit/index';
import { setting } from '../../text/advice';
import { formatBytes, GiB, MiB, plural } from '../../text/quantities';
import { type LeaseEntry, NOISE_BYTES, reservedSize } from '../model/entries';
import { who } from './blockers';
import type { Shortage } from './guard';
import type { HostState } from './state';

const MOST_NAMED = 3;

/** The other leases at this lease's level of nesting, and at each level outside it. */
function neighboursOf(lease: LeaseEntry, state: HostState): LeaseEntry[] {
  const parent = state.nesting.parentOf(lease);
  const beside = state.nesting.childrenOf(parent).filter((other) => other !== lease);
  return parent && state.nesting.outermost(lease) !== lease ? [...beside, ...neighboursOf(parent, state)] : beside;
}

/** Says which device had no room for the job of `lease`, and who has that device's memory. */
export function describeShortage({ device, marginBytes }: Shortage, lease: LeaseEntry, state: HostState): string {
  const rivals = neighboursOf(lease, state)
    .filter(({ holdings }) => holdings.some(({ memoryId }) => memoryId === device.memoryId))
    .sort((a, b) => reservedSize(b) - reservedSize(a));
  const parts = rivals
    .slice(0, MOST_NAMED)
    .map(
      (rival) => `${who(rival, state)} with ${reservedSize(rival) > 0 ? formatBytes(reservedSize(rival)) : 'no size'}`,
    );
  if (rivals.length > MOST_NAMED) parts.push(plural(rivals.length - MOST_NAMED, 'other lease'));
  const outsiderBytes = state.accounts.get(device.memoryId)?.outsideBytes ?? 0;
  if (outsiderBytes > NOISE_BYTES) parts.push(`${formatBytes(outsiderBytes)} in use under no lease`);
  if (marginBytes > 0) parts.push(`a margin of ${formatBytes(marginBytes)}`);
  return `${device.label} has no room for that beside ${parts.join(', ')}`;
}

/**
 * The warning for a refused allocation. `shortage` is from `describeShortage`, and `cardBytes` is the size of the
 * lease's smallest device.
 */
export function describeRefusal(
  { askedBytes, usedBytes }: NonNullable<Count['refused']>,
  { sizeBytes, cardBytes, shortage }: { sizeBytes: number; cardBytes: number; shortage: string },
): string {
  const bytes = askedBytes + usedBytes;
  const size = bytes % GiB === 0 ? `${bytes / GiB}G` : `${Math.ceil(bytes / MiB)}M`;
  const remedy =
    bytes > cardBytes
      ? `That would not fit on an empty card of ${formatBytes(cardBytes)} either.`
      : `If it needs that memory, give it a size of ${size} or more (${setting('--vram', 'vram')}).`;
  return (
    `the job was refused memory past its size of ${formatBytes(sizeBytes)}: it asked for ${formatBytes(askedBytes)} ` +
    `while holding ${formatBytes(usedBytes)}, and ${shortage}. ${remedy}`
  );
}
