// Stray memory is what an outside server has beyond its lease: a model that it loaded for a client that went around us, or
// before a restart, or one that is larger than its `vram`. The ledger takes that memory for another program's, so nobody
// would ask for it. This file makes it give way.
import { messageOf } from '../../errors';
import type { LeaseStatus, WaiterStatus } from '../../leases/index';
import type { ModelCache } from '../../models/index';
import { DEFAULT_KEEP_PRIORITY_MS } from '../../models/options';
import type { GpuPool } from '../../pool';
import type { Clock } from '../../process/index';
import { deviceIds } from '../config/cards';
import type { OutsideEntry } from '../config/types';
import type { OutsideServer } from './outside-server';

const WATCH_MS = 1000;
/** A request that waits this long without asking our lease to leave does not know that this would help. */
const UNASKED_MS = 2000;

export interface Surroundings {
  pool: GpuPool;
  cache: ModelCache;
  clock: Clock;
  log(line: string): void;
}

export class Strays {
  readonly #entry: OutsideEntry;
  readonly #server: OutsideServer;
  readonly #around: Surroundings;
  #clearing: Promise<void> | undefined;
  /** The waiters and the other leases that there were when our lease last gave way. */
  #gaveWayTo = '';

  constructor(entry: OutsideEntry, server: OutsideServer, around: Surroundings) {
    this.#entry = entry;
    this.#server = server;
    this.#around = around;
  }

  /**
   * Unloads a stray model before its server gets a lease, or its memory would count twice. One that is at work stays, so
   * that the request can join its queue. Rejects if the server does not answer, before anything is evicted for it.
   */
  async clearForRequest(): Promise<void> {
    if (this.#leaseId) return;
    const { adapter } = this.#server;
    this.#clearing ??= (async () => {
      if ((await adapter.isLoaded()) && !(await adapter.isBusy()) && !this.#leaseId) await this.#unload();
    })().finally(() => {
      this.#clearing = undefined;
    });
    return this.#clearing;
  }

  /** Unloads stray memory when a request waits for room on the server's cards. Until then, the server is not even asked. */
  async watch(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await this.#around.clock.sleep(WATCH_MS, { ref: false })) {
      // A server that is down or silent has nothing to give, and a request to it reports that.
      await this.#giveWay().catch(() => {});
    }
  }

  get #leaseId(): string | null | undefined {
    return this.#around.cache.status().find(({ name }) => name === this.#entry.name)?.leaseId;
  }

  async #giveWay(): Promise<void> {
    const status = await this.#around.pool.status();
    const ours = deviceIds(status, this.#entry.fields.devices);
    const waiters = status.waiting.filter(({ devices }) => devices.some((id) => ours.includes(id)));
    if (waiters.length === 0) return;
    const leaseId = this.#leaseId;
    if (!leaseId) {
      if ((await this.#server.adapter.isLoaded()) && !this.#leaseId) await this.#unload();
      return;
    }

    const lease = status.leases.find(({ id }) => id === leaseId);
    const overlooked = lease && this.#mayHaveMore(lease) ? waiters.filter((waiter) => this.#isDue(waiter)) : [];
    // If giving way did not help, it will not help again until something has changed.
    const situation = [...overlooked, ...status.leases].flatMap(({ id }) => (id === leaseId ? [] : id)).join();
    if (overlooked.length === 0 || situation === this.#gaveWayTo) return;
    this.#gaveWayTo = situation;
    this.#around.log(`${this.#entry.name} may have more memory than its vram reserves, and is told to unload`);
    await this.#around.cache.unload(this.#entry.name).catch(this.#report);
  }

  /** A lease is counted only up to its size, so one that is full may hide more. */
  #mayHaveMore({ askedToLeaveFor, devices }: LeaseStatus): boolean {
    const isFull = devices.some(({ heldBackBytes }) => heldBackBytes === 0);
    return askedToLeaveFor === null && (isFull || this.#server.countsTwice);
  }

  #isDue({ priority, sinceMs }: WaiterStatus): boolean {
    const { priority: ours = 0, keepPriorityMs = DEFAULT_KEEP_PRIORITY_MS } = this.#entry.fields;
    return Date.now() - sinceMs > UNASKED_MS + (priority < ours ? keepPriorityMs : 0);
  }

  async #unload(): Promise<void> {
    this.#around.log(`${this.#entry.name} has a model that was loaded without a lease, and is told to unload it`);
    await this.#server.unload().catch(this.#report);
  }

  readonly #report = (error: unknown) => this.#around.log(`${this.#entry.name} did not unload: ${messageOf(error)}`);
}
