// The most that a card can give to a job whose size was worked out, and not asked for. Pure.
import { MiB } from '../../text/quantities';
import { isSlice, outOfService } from '../model/devices';
import { type Claim, sum, type Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import { type Availability, type AvailableMemory, availabilityWithin, bytesHeldBy } from './availability';
import { marginOn } from './margin';
import { couldGet, type Request, yieldsTo } from './obstacles';
import type { HostState } from './state';

/** What others hold is rounded up to this, so that a size does not follow its every move. */
const STEP_BYTES = 64 * MiB;
/** A job that has used more than there is gets one more chance, on a card that is this free. */
const NEARLY_ALL = 0.9;

/**
 * The largest size that the waiter should ask for, on each of its `gpus` cards. That is what outsiders and residents
 * leave, since they may never go. If they leave less than `seenBytes`, which the job is known to use, it is an empty
 * card, and the job has to wait for them. Null if no size could be granted: admission then says why.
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
  // A card may have free memory and still take no job, as when a resident has the card to itself.
  const smallest = { ...waiter, reservation: revised(waiter.reservation, { kind: 'sized', bytes: 1 }) };
  if (!couldGet(offer, { waiter: smallest, parent })) return 0;
  // A lease that waits to be evicted does not end by itself, and may outrank this waiter.
  const isStaying = (holder: Claim) =>
    holder.eviction && holder.eviction.when !== 'outranked' && !holder.resident && !yieldsTo(holder, { waiter });
  const staying = offer.holders.filter(isStaying);
  const heldBytes = memory.capacityBytes - memory.drainedBytes + sum(staying, (holder) => bytesHeldBy(holder, memory));
  const keptBytes = Math.ceil(Math.max(0, heldBytes) / STEP_BYTES) * STEP_BYTES;
  const residents = offer.holders.filter(({ resident }) => resident);
  return memory.capacityBytes - keptBytes - marginOn(offer, waiter, [...residents, ...staying]);
}
