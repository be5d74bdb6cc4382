// Changes the size of a granted lease.
import { abortable } from '../../abortable';
import { VramkitError } from '../../errors';
import type { HostState } from '../decide/state';
import { readHost } from '../host-state';
import { askedSize, ceilingOf, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { growthWaiter, resizedLease, sizeFields } from '../queue/claims';
import { storeFloorsOf } from '../queue/commit';
import { Deadline } from '../queue/deadline';
import { largestIn } from '../usage/by-count';
import { levelsFor } from '../usage/card-level';
import { type EarlierSize, leastSizeOf } from '../usage/least-size';
import type { HeldLease, LeaseContext } from './lease';

export interface ResizeOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
  freed?: boolean;
}

const ACTION = 'resize it';
const MOST_EARLIER_SIZES = 16;

/** Runs one lease's resizes one after another, in the order of the calls. */
export class Resizes {
  readonly #held: HeldLease;
  readonly #context: LeaseContext;
  #earlierSizes: EarlierSize[];
  #underWay = Promise.resolve();

  constructor(held: HeldLease, context: LeaseContext) {
    this.#held = held;
    this.#context = context;
    this.#earlierSizes = [{ bytes: 0, levels: held.grant.levels }];
  }

  add(
    bytes: number,
    { timeoutMs = this.#context.settings.acquireTimeoutMs ?? Infinity, signal, freed }: ResizeOptions,
  ): Promise<void> {
    const earlier = this.#underWay;
    const done = awaitTurn(earlier, timeoutMs, signal).then((leftMs) =>
      this.#resize(bytes, { timeoutMs: leftMs, signal, freed }),
    );
    this.#underWay = Promise.allSettled([earlier, done]).then(() => {});
    return done;
  }

  async #resize(bytes: number, options: ResizeOptions): Promise<void> {
    options.signal?.throwIfAborted();
    const held = this.#held;
    const entry = held.entryTo(ACTION);
    const { reservation } = entry;
    // If the guard has already added that memory, make it part of the lease's own size now, so that the guard does not
    // give it up.
    if (bytes > askedSize(entry) && bytes <= reservedBytes(reservation))
      this.#context.ledger.putLease(resizedLease(entry, reservedBytes(reservation), entry.workersPerDevice, bytes));

    // After `markAllocated`, the lease's unused memory may have been given to others, so even a smaller size has to
    // wait for room.
    if (reservation.state === 'allocated' || bytes > reservedBytes(reservation)) {
      // A lease that had no size, or that asks for less than before, may already be using more than the size that it
      // asks for.
      const mostBytes = ceilingOf(entry) === Infinity ? Infinity : askedSize(entry);
      const usedBytes = bytes < mostBytes ? Math.min(mostBytes, await this.#leastSize(options)) : 0;
      return this.#grow(Math.max(bytes, usedBytes), options);
    }
    if (bytes >= ceilingOf(entry)) return;
    const leastBytes = await this.#leastSize(options);
    // The guard may have changed the lease while the driver was read.
    const mostBytes = ceilingOf(entry) === Infinity ? Infinity : ceilingOf(held.entryTo(ACTION));
    shrinkTo(Math.max(bytes, leastBytes), mostBytes, held, this.#context);
  }

  async #leastSize({ signal, freed }: ResizeOptions): Promise<number> {
    const state = await readHost(this.#context, { waiters: false, signal });
    const evidence = freed ? { saidBytes: 0 } : { earlierSizes: this.#earlierSizes };
    const countedBytes = largestIn(this.#held.limit?.read(), 'chargedBytes');
    const entry = this.#held.entryTo(ACTION);
    storeFloorsOf(this.#context.ledger, entry, state);
    return Math.max(countedBytes, leastSizeOf(entry, state, evidence));
  }

  #grow(bytes: number, { timeoutMs = Infinity, signal }: ResizeOptions): Promise<void> {
    const held = this.#held;
    const { settings, observer, scheduler } = this.#context;
    const waiter = growthWaiter(held.grant.waiter, held.entryTo(ACTION), bytes, settings, observer.clock());
    const released = new VramkitError('LEASE_RELEASED', 'the lease was released while it waited to grow.');
    held.onRelease = () => scheduler.refuse(waiter.id, released);
    return new Promise((resolve, refuse) => {
      const grant = (grown: LeaseEntry, _devices: unknown, state: HostState) => {
        const before = state.entries.leases.find(({ id }) => id === grown.id) ?? grown;
        const earlier = { bytes: ceilingOf(before), levels: levelsFor(grown, state) };
        this.#earlierSizes = [...this.#earlierSizes, earlier].slice(-MOST_EARLIER_SIZES);
        held.limit?.setBytes(reservedBytes(grown.reservation));
        resolve();
      };
      scheduler.submit({ waiter, timeoutMs, signal, grant, refuse });
    });
  }
}

/** Waits for the earlier resizes to finish, and resolves with what is left of `timeoutMs`. */
async function awaitTurn(earlier: Promise<unknown>, timeoutMs: number, signal?: AbortSignal): Promise<number> {
  const startedAt = performance.now();
  const message =
    'timed out behind an earlier resize of this lease, which still waits. Wait longer, or abort that one.';
  const late = new AbortController();
  const deadline = new Deadline(() => late.abort(new VramkitError('ACQUIRE_TIMEOUT', message)));
  deadline.setWithin(timeoutMs);
  await abortable(abortable(earlier, late.signal), signal).finally(() => deadline.cancel());
  return Math.max(0, timeoutMs - (performance.now() - startedAt));
}

/**
 * Shrinks the lease to `bytes`, or to the job's counted allocations if those are more. The result is at most
 * `mostBytes`.
 */
export function shrinkTo(bytes: number, mostBytes: number, held: HeldLease, { ledger, settings }: LeaseContext): void {
  const entry = held.entryTo(ACTION);
  const { reservation } = entry;
  // Lower the limit first, so that the job cannot allocate more after we have read its count.
  const count = held.limit?.setBytes(Math.min(mostBytes, bytes));
  const size = Math.min(mostBytes, Math.max(bytes, largestIn(count, 'chargedBytes')));
  held.limit?.setBytes(size);
  if (reservation.kind === 'sized' && size === reservation.bytes) return;
  ledger.putLease(resizedLease(entry, size, sizeFields(size, settings).workersPerDevice, entry.askedBytes ?? size));
  ledger.announce();
}
