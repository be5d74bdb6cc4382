// Which job this worker starts next, and the lease for it.
import type { LeaseRequest, Room } from '../../leases/index';
import { firstFailure, lastingObstacle, vramToBeFree } from '../../match/checks';
import type { HostState } from '../../match/describe-host';
import { type Allowance, type Demand, type Offer, readWorker } from '../../match/input';
import type { GpuPool } from '../../pool';
import { byRank } from '../rank';
import type { JobLease } from '../types';
import { asksOfHost, type CardName, cardToKeep, type LaterJob, type Spare, takenBy } from './backfill';
import type { ClassWorker } from './class-worker';
import type { Head } from './class-workers';
import { emptyLease } from './empty-lease';
import { type Host, nameOf } from './host';
import { PendingLease } from './pending-lease';
import type { Slots } from './slots';

export interface Choice {
  head: Head;
  lease: JobLease;
}

interface PlacementSettings {
  host: Host;
  slots: Slots;
  margins: Allowance;
  label: string;
  limit: boolean | undefined;
  onGrant(): void;
  onRefusal(classWorker: ClassWorker, error: unknown): void;
}

function asLaterJob({ demand, lease }: { demand: Demand; lease: JobLease }): LaterJob {
  return { demand, card: lease.device && nameOf(lease.device), vramBytes: lease.vramBytes };
}

function openCards(rooms: Room[], open: CardName[]) {
  return rooms.flatMap(({ device, availableBytes }) =>
    availableBytes !== null && open.includes(nameOf(device)) ? { name: nameOf(device), availableBytes } : [],
  );
}

export class Placement {
  readonly #settings: PlacementSettings;
  readonly #pendingLeases = new Map<ClassWorker, PendingLease>();
  #offer: Offer;
  /** What was spare when no running job had asked for RAM or CPUs. */
  #baseline: Spare = { ramBytes: 0, cpus: 0 };
  #closed = false;

  constructor(settings: PlacementSettings, state: HostState) {
    this.#settings = settings;
    this.#offer = readWorker(state);
    this.update(state);
  }

  get hasPending(): boolean {
    return this.#pendingLeases.size > 0;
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
    const needOf = ({ classWorker }: Head) => vramToBeFree(classWorker.demand, this.#offer, margins);
    const end = upcoming.findIndex((head) => needOf(head) === 0 || asksOfHost(head.classWorker.demand));
    const row = end < 0 ? upcoming : upcoming.slice(0, end);
    if (row.length < 2 || !host.pool || this.hasPending || this.#closed) return [];

    const devices = host.pool.devices.map(nameOf);
    const pendingLeases = row.map((head) => ({
      head,
      pending: this.#newPendingLease(head.classWorker, this.#request(head, devices)),
    }));
    await Promise.all(pendingLeases.map(({ pending }) => pending.answered));
    const chosen: Choice[] = [];
    for (const { head, pending } of pendingLeases) {
      const lease = this.hasPending ? undefined : pending.claim();
      if (lease) chosen.push({ head, lease });
      else if (this.hasPending || this.#closed) pending.withdraw();
      else this.#pendingLeases.set(head.classWorker, pending);
    }
    return chosen;
  }

  /** The first of `heads` that may start now, with its lease. Those before it are left with a request that waits. */
  async choose(heads: Head[]): Promise<Choice | undefined> {
    const { host, margins } = this.#settings;
    let open = host.pool?.devices.map(nameOf) ?? [];
    let hostKept = false;
    let smallestUnmet = Infinity;
    let rooms: Promise<Room[]> | undefined;

    for (const [index, head] of heads.entries()) {
      const { demand } = head.classWorker;
      const neededBytes = vramToBeFree(demand, this.#offer, margins);
      const later = heads.slice(index + 1);
      const shutOut = neededBytes > 0 && (open.length === 0 || neededBytes >= smallestUnmet);
      if (this.#closed || shutOut || (hostKept && asksOfHost(demand))) {
        this.#withdraw(head.classWorker);
        continue;
      }

      const hostFits = this.#hostFits(demand, []);
      if (!hostFits) this.#withdraw(head.classWorker);
      else {
        const lease = neededBytes === 0 ? emptyLease() : await this.#leaseFor(head, open, later);
        if (lease) return { head, lease };
        smallestUnmet = neededBytes;
      }

      const running = this.#runningAfter(head);
      const laterJobs = () => [...running, ...this.#grantedFor(later)];
      if (later.length === 0 || laterJobs().length === 0 || !this.#hostFits(demand, running)) continue;
      if (neededBytes > 0) {
        // A driver that fails grants nothing either, and the pool warns of it.
        rooms ??= host.rooms().catch(() => []);
        const kept = cardToKeep(neededBytes, openCards(await rooms, open), laterJobs());
        if (kept === undefined) continue;
        open = open.filter((name) => name !== kept);
      }
      hostKept ||= asksOfHost(demand);
    }
    return undefined;
  }

  /** Withdraws the lease requests for classes that have no job now. */
  keepPendingFor(heads: Head[]): void {
    for (const classWorker of this.#pendingLeases.keys())
      if (!heads.some((head) => head.classWorker === classWorker)) this.#withdraw(classWorker);
  }

  /** Gives back the leases that have been granted for these. Requests that wait keep their place. */
  giveBack(heads: Head[]): void {
    for (const { classWorker } of heads) if (this.#pendingLeases.get(classWorker)?.lease) this.#withdraw(classWorker);
  }

  close(): void {
    this.#closed = true;
    this.keepPendingFor([]);
  }

  #request({ classWorker: { demand }, rank }: Head, devices: CardName[]) {
    const { margins, label, limit } = this.#settings;
    const tagBytes = () => Math.floor(vramToBeFree(demand, this.#offer, margins) - margins.vramBytes);
    return { vram: demand.vramTag ? tagBytes() : demand.vramBytes, devices, priority: rank.priority, label, limit };
  }

  #newPendingLease(classWorker: ClassWorker, request: LeaseRequest & { devices: CardName[] }): PendingLease {
    const { host, onGrant, onRefusal } = this.#settings;
    const pool = host.pool as GpuPool;
    return new PendingLease(pool, request, onGrant, (error) => {
      // Too large for the cards that are left open is no fault.
      if (request.devices.length === pool.devices.length) onRefusal(classWorker, error);
    });
  }

  async #leaseFor(head: Head, devices: CardName[], later: Head[]): Promise<JobLease | undefined> {
    const { classWorker } = head;
    const request = this.#request(head, devices);
    let pending = this.#pendingLeases.get(classWorker);
    if (!pending || pending.ended || pending.terms !== JSON.stringify(request)) {
      this.#withdraw(classWorker);
      this.giveBack(later);
      pending = this.#newPendingLease(classWorker, request);
      this.#pendingLeases.set(classWorker, pending);
      await pending.answered;
    }
    const lease = pending.claim();
    if (pending.ended) this.#pendingLeases.delete(classWorker);
    return lease;
  }

  #withdraw(classWorker: ClassWorker): void {
    this.#pendingLeases.get(classWorker)?.withdraw();
    this.#pendingLeases.delete(classWorker);
  }

  /** A parked job is not expected to end. */
  #runningAfter({ rank }: Head): LaterJob[] {
    return this.#settings.slots.holds.filter((hold) => !hold.parked && byRank(rank, hold.rank) < 0).map(asLaterJob);
  }

  #grantedFor(heads: Head[]): LaterJob[] {
    return heads.flatMap(({ classWorker }) => {
      const lease = this.#pendingLeases.get(classWorker)?.lease;
      return lease ? asLaterJob({ demand: classWorker.demand, lease }) : [];
    });
  }

  /** Whether RAM and CPUs suffice once `ended` have. A job that has only just started shows in no measurement yet. */
  #hostFits(demand: Demand, ended: LaterJob[]): boolean {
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
