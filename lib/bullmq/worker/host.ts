// The worker's machine: its pool, and what it has now.
import { codeOf, messageOf, VramkitError, type Warning } from '../../errors';
import type { PoolOptions, Room } from '../../leases/index';
import { type DescribeHostOptions, describeHost, type HostState } from '../../match/describe-host';
import { describeCards } from '../../match/host/cards';
import { GpuPool } from '../../pool';
import { defaultProbe } from '../../probe/index';
import type { Device, Probe } from '../../probe/types';
import { isPool } from '../options';

/** A device as a lease request names it. */
export const nameOf = (device: Device) => device.uuid ?? device.index;

// The cards are measured through the pool, which may have fewer than the host, or a probe of its own.
const NO_CARDS: Probe = {
  snapshot: async () => {
    return { source: 'none', simulated: false, driverVersion: null, cudaVersion: null, devices: [], warnings: [] };
  },
};

export class Host {
  /** Null while the host has no GPU. */
  pool: GpuPool | null;
  readonly #identity: DescribeHostOptions;
  readonly #poolOptions: PoolOptions | null;
  /** The matcher's, which it takes off the free VRAM itself. */
  readonly #marginBytes: number;
  readonly #warn: (warning: Warning) => void;
  #cards = { ...describeCards([]), simulated: false, warnings: [] as Warning[] };
  #measured = false;

  constructor(
    identity: DescribeHostOptions,
    pool: GpuPool | PoolOptions,
    marginBytes: number,
    warn: (warning: Warning) => void,
  ) {
    this.#marginBytes = marginBytes;
    this.#identity = identity;
    this.pool = isPool(pool) ? pool : null;
    this.#poolOptions = isPool(pool) ? null : pool;
    this.#warn = warn;
  }

  /** Rejects only the first time. After that, a driver that fails shows as no free VRAM, with a warning. */
  async describe(): Promise<HostState> {
    const machine = await describeHost({ ...this.#identity, probe: NO_CARDS });
    try {
      await this.#measureCards();
    } catch (error) {
      const warning = { code: codeOf(error) ?? 'PROBE_FAILED', message: messageOf(error) };
      if (!this.#measured) {
        // A host without a GPU is a worker too, unless devices were asked for by name.
        if (warning.code !== 'NO_DEVICES' || this.#poolOptions?.devices) throw error;
        this.#warn({ ...warning, message: `this worker takes only jobs that need no GPU: ${warning.message}` });
        const probe = this.#poolOptions?.probe ?? defaultProbe();
        this.#cards.simulated = Boolean((await probe.snapshot()).simulated);
      }
      this.#cards = { ...this.#cards, freeVramBytes: 0, warnings: [warning] };
    }
    this.#measured = true;
    return { ...machine, ...this.#cards, tags: [...new Set([...this.#cards.tags, ...machine.tags])] };
  }

  /** The pool's devices, as they are now. */
  async rooms(): Promise<Room[]> {
    return (await this.pool?.measureRoom(this.#marginBytes))?.rooms ?? [];
  }

  /** Closes the pool, if it is our own. */
  async close(): Promise<void> {
    if (this.#poolOptions) await this.pool?.close();
  }

  async #measureCards(): Promise<void> {
    this.pool ??= await GpuPool.create(this.#poolOptions ?? undefined);
    const { snapshot, rooms } = await this.pool.measureRoom(this.#marginBytes);
    const simulated = this.#measured ? this.#cards.simulated : Boolean(snapshot.simulated);
    if (rooms.length > 0 && simulated !== Boolean(snapshot.simulated)) {
      const message = 'a worker cannot change between simulated and real cards. Create a new one.';
      throw new VramkitError('SOURCE_UNAVAILABLE', message);
    }
    const now = describeCards(rooms);
    // What the host is must not change while a card cannot be read, or jobs for it would be refused as hopeless.
    const lasting = now.totalVramBytes || !this.#cards.gpu ? now : { ...this.#cards, freeVramBytes: 0 };
    this.#cards = {
      ...lasting,
      simulated,
      warnings: snapshot.warnings ?? [],
    };
  }
}
