// A scope is the memory that one set of requests competes for: the host's devices, or the inside of one outer lease.
// Admission updates the scope with each grant, eviction and drain as it goes down the queue. Pure.
import type { LeasableDevice } from '../model/devices';
import { type LeaseEntry, sum, type Waiter } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { type Availability, type AvailableMemory, availabilityWithin, bytesHeldBy, without } from './availability';
import type { Drain } from './drain';
import type { EvictionPlan } from './eviction';
import type { Obstacle, Request } from './obstacles';
import type { HostState } from './state';

const sameMemory = (a: Availability, b: Availability) => a.device.memoryId === b.device.memoryId;
const closes = (drain: Drain, offer: Availability) => drain.devices.some((each) => sameMemory(each, offer));
const neededBytes = ({ waiter }: Request, memory: AvailableMemory, grown?: LeaseEntry) =>
  Math.max(0, reservedBytes(waiter.reservation) - (grown ? bytesHeldBy(grown, memory, true) : 0));

export class Scope {
  readonly offers: Map<string, Availability>;
  readonly #drains: { waiter: Waiter; drain: Drain }[] = [];
  /** The leases that earlier requests in the queue are evicting. */
  readonly #leaving: LeaseEntry[] = [];
  /** By memory id: how much of those leases' memory is promised to the earlier requests. */
  readonly #promised = new Map<string, number>();

  constructor(parent: LeaseEntry | null, state: HostState) {
    this.offers = availabilityWithin(parent, state);
  }

  /** A device's first drain decides who may pass. A later drain must not keep out a request that the first waits for. */
  keptFor(offer: Availability, waiter: Waiter): Obstacle | null {
    const first = this.#drains.find(({ drain }) => closes(drain, offer));
    return first && !first.drain.waitsFor(waiter) ? { kind: 'drained', forWaiter: first.waiter } : null;
  }

  /** Whether some drain cannot finish until this waiter is granted. */
  awaits(waiter: Waiter): boolean {
    return this.#drains.some(({ drain }) => drain.waitsFor(waiter));
  }

  /** Records a drain. Returns whether it closes any device that no earlier drain has closed. */
  addDrain(waiter: Waiter, drain: Drain): boolean {
    const closesMore = drain.devices.some((offer) => !this.#drains.some((each) => closes(each.drain, offer)));
    if (closesMore) this.#drains.push({ waiter, drain });
    return closesMore;
  }

  afterEvictions(offer: Availability): Availability {
    const after = without(offer, this.#leaving);
    const promised = this.#promised.get(offer.device.memoryId);
    if (!after.memory || !promised) return after;
    return { ...after, memory: { ...after.memory, availableBytes: after.memory.availableBytes - promised } };
  }

  /**
   * Keeps room for a request while the leases that it evicts are leaving. Of the memory that is free now, it keeps only
   * what those leases will not provide.
   */
  reserve(plan: EvictionPlan, request: Request, grown?: LeaseEntry): void {
    this.#leaving.push(...plan.victims);
    for (const { device, memory, holders } of this.#offersOf(plan.devices)) {
      if (!memory) continue;
      const victims = plan.victims.filter((victim) => holders.includes(victim));
      const brought = sum(victims, (victim) => bytesHeldBy(victim, memory, true));
      const promised = Math.min(brought, neededBytes(request, memory, grown));
      memory.availableBytes += promised;
      this.#promised.set(device.memoryId, (this.#promised.get(device.memoryId) ?? 0) + promised);
    }
    this.#charge(plan.devices, request, grown);
  }

  /**
   * Chooses the request's devices, and subtracts its size from them. `pack` chooses the tightest fit, which keeps whole
   * cards for large jobs. `spread` chooses the freest card, and so does a request with no size.
   */
  take(open: Availability[], request: Request, grown?: LeaseEntry): LeasableDevice[] {
    const { reservation, placement, gpus } = request.waiter;
    const available = ({ memory }: Availability) => memory?.availableBytes ?? 0;
    const tightestFirst = (a: Availability, b: Availability) => available(a) - available(b);
    const freestFirst = (a: Availability, b: Availability) =>
      available(b) - available(a) || a.holders.length - b.holders.length;
    const packs = reservation.kind === 'sized' && placement === 'pack';
    const best = open.toSorted(packs ? tightestFirst : freestFirst).slice(0, gpus);
    this.#charge(best, request, grown);
    return open.filter((offer) => best.includes(offer)).map(({ device }) => device);
  }

  #offersOf(devices: Availability[]): Availability[] {
    return devices.flatMap(({ device }) => this.offers.get(device.id) ?? []);
  }

  #charge(devices: Availability[], request: Request, grown?: LeaseEntry): void {
    const { waiter } = request;
    for (const { memory, holders } of this.#offersOf(devices)) {
      if (!grown) holders.push(waiter);
      if (!memory) continue;
      const bytes = neededBytes(request, memory, grown);
      memory.availableBytes -= bytes;
      if (waiter.resident) memory.drainedBytes -= bytes;
    }
  }
}
