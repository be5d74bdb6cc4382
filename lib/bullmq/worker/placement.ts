// Which job this worker starts next, and the lease for it.
import type { LeaseRequest, Room } from '../../leases/index';
import { firstFailure, lastingObstacle, vramToBeFree } from '../../match/checks';
import type { HostState } from '../../match/describe-host';
import { type Allowance, type Demand, type Offer, readWorker } from '../../match/input';
import type { GpuPool } from '../../pool';
import { byRank } from '../rank';
import type { JobLease } from '../types';
import { Bid } from './bid';
import { emptyLease } from './empty-lease';
import { type Host, nameOf } from './host';
import type { Lane } from './lane';
import type { Head } from './lanes';
import { asksOfHost, type CardName, cardToKeep, type Passer, type Spare, takenBy } from './passing';
import type { Slots } from './slots';

export interface Choice {
  head: Head;
  lease: JobLease;
}

export interface PlacementSettings {
  host: Host;
  slots: Slots;
  margins: Allowance;
  label: string;
  onGrant(): void;
  onRefusal(lane: Lane, error: unknown): void;
}

function asPasser({ demand, lease }: { demand: Demand; lease: JobLease }): Passer {
  return { demand, card: lease.device && nameOf(lease.device), vramBytes: lease.vramBytes };
}

function openCards(rooms: Room[], open: CardName[]) {
  return rooms.flatMap(({ device, availableBytes }) =>
    availableBytes !== null && open.includes(nameOf(device)) ? { name: nameOf(device), availableBytes } : [],
  );
}

export class Placement {
  readonly #settings: PlacementSettings;
  readonly #bids = new Map<Lane, Bid>();
  #offer: Offer;
  /** What was spare when no running job had asked for RAM or CPUs. */
  #baseline: Spare = { ramBytes: 0, cpus: 0 };
  #closed = false;

  constructor(settings: PlacementSettings, state: HostState) {
    this.#settings = settings;
    this.#offer = readWorker(state);
    this.update(state);
  }

  get bidding(): boolean {
    return this.#bids.size > 0;
  }

  update(state: HostState): void {
    this.#offer = readWorker(state);
    const asked = this.#settings.slots.holds.some(({ demand }) => asksOfHost(demand));
    const floor = asked ? this.#baseline : { ramBytes: 0, cpus: 0 };
    this.#baseline = {
      ramBytes: Math.max(floor.ramBytes, state.freeRamBytes),
      cpus: Math.max(floor.cpus, state.idleCpus),
    };
  }

  couldRun(demand: Demand): boolean {
    return lastingObstacle(demand, [this.#offer], this.#settings.margins) === null;
  }

  /**
   * While nothing has to wait, leases for as many of `upcoming` as fit in a row. Asked for together, they share one
   * reading of the driver, which can take longer than a short job does.
   */
  async chooseSeveral(upcoming: Head[]): Promise<Choice[]> {
    const { host, margins } = this.#settings;
    const needOf = ({ lane }: Head) => vramToBeFree(lane.demand, this.#offer, margins);
    const end = upcoming.findIndex((head) => needOf(head) === 0 || asksOfHost(head.lane.demand));
    const row = end < 0 ? upcoming : upcoming.slice(0, end);
    if (row.length < 2 || !host.pool || this.bidding || this.#closed) return [];

    const devices = host.pool.devices.map(nameOf);
    const bids = row.map((head) => ({ head, bid: this.#newBid(head.lane, this.#request(head, devices)) }));
    await Promise.all(bids.map(({ bid }) => bid.answered));
    const chosen: Choice[] = [];
    for (const { head, bid } of bids) {
      const lease = this.bidding ? undefined : bid.claim();
      if (lease) chosen.push({ head, lease });
      else if (this.bidding || this.#closed) bid.withdraw();
      else this.#bids.set(head.lane, bid);
    }
    return chosen;
  }

  /** The first of `heads` that may start now, with its lease. Those before it are left with a bid that waits. */
  async choose(heads: Head[]): Promise<Choice | undefined> {
    const { host, margins } = this.#settings;
    let open = host.pool?.devices.map(nameOf) ?? [];
    let hostKept = false;
    let smallestUnmet = Infinity;
    let rooms: Promise<Room[]> | undefined;

    for (const [index, head] of heads.entries()) {
      const { demand } = head.lane;
      const neededBytes = vramToBeFree(demand, this.#offer, margins);
      const later = heads.slice(index + 1);
      const shutOut = neededBytes > 0 && (open.length === 0 || neededBytes >= smallestUnmet);
      if (this.#closed || shutOut || (hostKept && asksOfHost(demand))) {
        this.#withdraw(head.lane);
        continue;
      }

      const hostFits = this.#hostFits(demand, []);
      if (!hostFits) this.#withdraw(head.lane);
      else {
        const lease = neededBytes === 0 ? emptyLease() : await this.#bid(head, open, later);
        if (lease) return { head, lease };
        smallestUnmet = neededBytes;
      }

      const running = this.#runningAfter(head);
      const passers = () => [...running, ...this.#grantedFor(later)];
      if (later.length === 0 || passers().length === 0 || !this.#hostFits(demand, running)) continue;
      if (neededBytes > 0) {
        // A driver that fails grants nothing either, and the pool warns of it.
        rooms ??= host.rooms().catch(() => []);
        const kept = cardToKeep(neededBytes, openCards(await rooms, open), passers());
        if (kept === undefined) continue;
        open = open.filter((name) => name !== kept);
      }
      hostKept ||= asksOfHost(demand);
    }
    return undefined;
  }

  /** Withdraws the bids for classes that have no job now. */
  keepBidsFor(heads: Head[]): void {
    for (const lane of this.#bids.keys()) if (!heads.some((head) => head.lane === lane)) this.#withdraw(lane);
  }

  /** Gives back the leases that have been granted for these. Bids that wait keep their place. */
  giveBack(heads: Head[]): void {
    for (const { lane } of heads) if (this.#bids.get(lane)?.lease) this.#withdraw(lane);
  }

  close(): void {
    this.#closed = true;
    this.keepBidsFor([]);
  }

  #request({ lane: { demand }, rank }: Head, devices: CardName[]) {
    const { margins, label } = this.#settings;
    const tagBytes = () => Math.floor(vramToBeFree(demand, this.#offer, margins) - margins.vramBytes);
    return { vram: demand.vramTag ? tagBytes() : demand.vramBytes, devices, priority: rank.priority, label };
  }

  #newBid(lane: Lane, request: LeaseRequest & { devices: CardName[] }): Bid {
    const { host, onGrant, onRefusal } = this.#settings;
    const pool = host.pool as GpuPool;
    return new Bid(pool, request, onGrant, (error) => {
      // Too large for the cards that are left open is no fault.
      if (request.devices.length === pool.devices.length) onRefusal(lane, error);
    });
  }

  async #bid(head: Head, devices: CardName[], later: Head[]): Promise<JobLease | undefined> {
    const { lane } = head;
    const request = this.#request(head, devices);
    let bid = this.#bids.get(lane);
    if (!bid || bid.ended || bid.terms !== JSON.stringify(request)) {
      this.#withdraw(lane);
      this.giveBack(later);
      bid = this.#newBid(lane, request);
      this.#bids.set(lane, bid);
      await bid.answered;
    }
    const lease = bid.claim();
    if (bid.ended) this.#bids.delete(lane);
    return lease;
  }

  #withdraw(lane: Lane): void {
    this.#bids.get(lane)?.withdraw();
    this.#bids.delete(lane);
  }

  /** A parked job is not expected to end. */
  #runningAfter({ rank }: Head): Passer[] {
    return this.#settings.slots.holds.filter((hold) => !hold.parked && byRank(rank, hold.rank) < 0).map(asPasser);
  }

  #grantedFor(heads: Head[]): Passer[] {
    return heads.flatMap(({ lane }) => {
      const lease = this.#bids.get(lane)?.lease;
      return lease ? asPasser({ demand: lane.demand, lease }) : [];
    });
  }

  /** Whether RAM and CPUs suffice once `ended` have. A job that has only just started shows in no measurement yet. */
  #hostFits(demand: Demand, ended: Passer[]): boolean {
    const taken = takenBy(this.#settings.slots.holds);
    const back = takenBy(ended);
    const offer = {
      ...this.#offer,
      freeVramBytes: Infinity,
      freeRamBytes: Math.min(this.#offer.freeRamBytes, this.#baseline.ramBytes - taken.ramBytes) + back.ramBytes,
      idleCpus: Math.min(this.#offer.idleCpus, this.#baseline.cpus - taken.cpus) + back.cpus,
    };
    return firstFailure(demand, offer, this.#settings.margins) === null;
  }
}
