import type { Room } from '../../leases/index';
import { tierTags } from '../tiers';

/** The GPU fields of a `WorkerState`. A job runs on one card, so nothing is summed over cards. */
export function describeCards(rooms: Room[]) {
  const readable = rooms.flatMap(({ device: { memory }, availableBytes, leasedBytes, totalBytes }) =>
    memory && availableBytes !== null && totalBytes !== null
      ? { total: totalBytes, free: availableBytes, foreign: Math.max(0, memory.usedBytes - leasedBytes) }
      : [],
  );
  const [best] = readable.toSorted((a, b) => b.free - a.free);
  const largestBytes = Math.max(0, ...readable.map(({ total }) => total));
  return {
    gpu: rooms.length > 0,
    freeVramBytes: Math.max(0, best?.free ?? 0),
    foreignVramBytes: best?.foreign ?? 0,
    // A card that cannot be read admits nobody, and must not hide the size of the others.
    totalVramBytes: best || rooms.length === 0 ? largestBytes : null,
    tags: tierTags(largestBytes),
  };
}
