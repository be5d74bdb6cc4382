// Cuts a size that was worked out, and not asked for, down to what a card can give. Pure.
import { MiB } from '../../text/quantities';
import { outOfService } from '../model/devices';
import type { Waiter } from '../model/entries';
import { type Availability, type AvailableMemory, availabilityWithin } from './availability';
import { marginOn } from './margin';
import type { HostState } from './state';

/** What others hold is rounded up to this, so that a size does not follow its every move. */
const STEP_BYTES = 64 * MiB;
/** A job that has used more than there is gets one more chance, on a card that is this free. */
const NEARLY_ALL = 0.9;

export interface WantedSize {
  vramBytes: number;
  /** The part of that which the job is known to use. The rest is headroom. */
  seenBytes: number;
}

/** Headroom is given up rather than wait for outsiders and residents, which may never go. What was seen is not. */
export function attainableBytes({ vramBytes, seenBytes }: WantedSize, waiter: Waiter, state: HostState): number {
  const parent = state.nesting.parentOf(waiter);
  const offers = availabilityWithin(parent, state);
  const usable = waiter.devices.flatMap((id) => {
    const offer = offers.get(id);
    return offer?.memory && !outOfService(offer.device) ? { offer, memory: offer.memory } : [];
  });
  const onEachCard = (bytesOf: (memory: AvailableMemory, offer: Availability) => number) =>
    usable.map(({ memory, offer }) => bytesOf(memory, offer)).sort((a, b) => b - a)[waiter.gpus - 1] ?? 0;

  const emptyBytes = onEachCard(({ capacityBytes }, offer) => capacityBytes - marginOn(offer, waiter, []));
  if (emptyBytes <= 0) return vramBytes; // admission says why
  const drainedBytes = onEachCard(({ capacityBytes, drainedBytes }, offer) => {
    const keptBytes = Math.ceil(Math.max(0, capacityBytes - drainedBytes) / STEP_BYTES) * STEP_BYTES;
    const residents = offer.holders.filter(({ resident }) => resident);
    return capacityBytes - keptBytes - marginOn(offer, waiter, residents);
  });
  const leastBytes = seenBytes <= emptyBytes ? seenBytes : NEARLY_ALL * emptyBytes;
  return Math.min(vramBytes, drainedBytes >= leastBytes ? drainedBytes : emptyBytes);
}
