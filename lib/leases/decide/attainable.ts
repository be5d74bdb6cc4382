// The most that a card can give to a job whose size vramkit chooses, as for `vram: 'auto'` and retries. Pure.
import { MiB } from '../../text/quantities';
import { isSlice, outOfService } from '../model/devices';
import { type Claim, sum, type Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import { type Availability, type AvailableMemory, availabilityWithin, bytesHeldBy } from './availability';
import { marginOn } from './margin';
import { fitsOnceDrained, type Request, yieldsTo } from './obstacles';
import type { HostState } from './state';

/**
 * Other programs' memory is rounded up to a multiple of this, so that the chosen size does not change with every
 * reading.
 */
const STEP_BYTES = 64 * MiB;
/** A job that once used more than the card has gets one more try, on a card of which this fraction is free. */
const NEARLY_ALL = 0.9;

/**
 * The largest size that the request should ask for on each of its cards. That is what is left beside resident leases
 * and programs without a lease, since those may never end. If that is less than `seenBytes`, which the job is known to
 * use, the result is the size of an empty card, and the job has to wait for them. Null if no size could be granted, in
 * which case admission gives the reason.
 */
export function attainableBytes(seenBytes: number, waiter: Waiter, state: HostState): number | null {
  const parent = state.nesting.parentOf(waiter);
  const offers = availabilityWithin(parent, state);
  const usable = waiter.devices.flatMap((id) => {
    const offer = offers.get(id);
    if (!offer?.memory || outOfService(offer.device)) return [];
    // A process can use only one MIG slice.
    return waiter.gpus > 1 && isSlice(offer.device) ? [] : [{ offer, memory: offer.memory }];
  });
  const onEachCard = (bytesOf: (memory: AvailableMemory, offer: Availability) => number) =>
    usable.map(({ memory, offer }) => bytesOf(memory, offer)).sort((a, b) => b - a)[waiter.gpus - 1] ?? 0;

  const emptyBytes = onEachCard(({ capacityBytes }, offer) => capacityBytes - marginOn(offer, waiter, []));
  if (emptyBytes <= 0) return null;
  const drainedBytes = onEachCard((memory, offer) => bytesOnceDrained(memory, offer, { waiter, parent }));
  const leastBytes = seenBytes <= emptyBytes ? seenBytes : NEARLY_ALL * emptyBytes;
  return drainedBytes >= leastBytes ? drainedBytes : emptyBytes;
}

/** What one card can give once the leases that end by themselves have ended. */
function bytesOnceDrained(memory: AvailableMemory, offer: Availability, { waiter, parent }: Request): number {
  // A card may have free memory and still accept no job, as when a resident lease has the card to itself.
  const smallest = { ...waiter, reservation: revised(waiter.reservation, { kind: 'sized', bytes: 1 }) };
  if (!fitsOnceDrained(offer, { waiter: smallest, parent })) return 0;
  // A lease such as a cached model ends only when it is evicted, so it stays if this request's priority is too low for
  // that.
  const isStaying = (holder: Claim) =>
    holder.eviction && holder.eviction.when !== 'outranked' && !holder.resident && !yieldsTo(holder, { waiter });
  const staying = offer.holders.filter(isStaying);
  const heldBytes = memory.capacityBytes - memory.drainedBytes + sum(staying, (holder) => bytesHeldBy(holder, memory));
  const keptBytes = Math.ceil(Math.max(0, heldBytes) / STEP_BYTES) * STEP_BYTES;
  const residents = offer.holders.filter(({ resident }) => resident);
  return memory.capacityBytes - keptBytes - marginOn(offer, waiter, [...residents, ...staying]);
}
