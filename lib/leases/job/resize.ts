// Changes the size of a lease that is held.
import { abortable } from '../../abortable';
import { VramkitError } from '../../errors';
import type { HostState } from '../decide/state';
import { readHost } from '../host-state';
import { askedSize, ceilingOf, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { growthWaiter, resizedLease, sizeFields } from '../queue/claims';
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

/** One lease's resizes, which take effect in order. */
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
    // Where the guard has already added that memory, it becomes the lease's own at once, so that it is not given up.
    if (bytes > askedSize(entry) && bytes <= reservedBytes(reservation))
      this.#context.ledger.putLease(resizedLease(entry, reservedBytes(reservation), entry.workersPerDevice, bytes));

    // After `markAllocated` the rest of its size may have gone to others, so any size has to be asked for again.
    if (reservation.state === 'allocated' || bytes > reservedBytes(reservation)) {
      // A lease that had no size, or asks for less than it had, may be using more than it asks for.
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
    return Math.max(countedBytes, leastSizeOf(this.#held.entryTo(ACTION), state, evidence));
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

/** Resolves with what is left of `timeoutMs`. */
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

/** Makes the lease `bytes` large, or as much larger as its job's count, but never larger than `mostBytes`. */
export function shrinkTo(bytes: number, mostBytes: number, held: HeldLease, { ledger, settings }: LeaseContext): void {
  const entry = held.entryTo(ACTION);
  const { reservation } = entry;
  // The limit first, so that nothing more can be allocated after the count has been read.
  const count = held.limit?.setBytes(Math.min(mostBytes, bytes));
  const size = Math.min(mostBytes, Math.max(bytes, largestIn(count, 'chargedBytes')));
  held.limit?.setBytes(size);
  if (reservation.kind === 'sized' && size === reservation.bytes) return;
  ledger.putLease(resizedLease(entry, size, sizeFields(size, settings).workersPerDevice, entry.askedBytes ?? size));
  ledger.announce();
}
