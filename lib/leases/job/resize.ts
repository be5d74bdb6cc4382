// Changes the size of a lease that is held.
import { VramkitError } from '../../errors';
import { readHost } from '../host-state';
import { askedSize, ceilingOf, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { growthWaiter, resizedLease, sizeFields } from '../queue/claims';
import { Deadline } from '../queue/deadline';
import { largestIn } from '../usage/by-count';
import { leastSizeOf } from '../usage/in-use';
import type { HeldLease, LeaseContext } from './lease';

export interface ResizeOptions {
  timeoutMs?: number;
  signal?: AbortSignal;
}

const ACTION = 'resize it';

/** One lease's resizes, which take effect in order. */
export class Resizes {
  readonly #held: HeldLease;
  readonly #context: LeaseContext;
  #underWay = Promise.resolve();

  constructor(held: HeldLease, context: LeaseContext) {
    this.#held = held;
    this.#context = context;
  }

  add(
    bytes: number,
    { timeoutMs = this.#context.settings.acquireTimeoutMs ?? Infinity, signal }: ResizeOptions,
  ): Promise<void> {
    const earlier = this.#underWay;
    const done = awaitTurn(earlier, timeoutMs, signal).then((leftMs) =>
      resize(this.#held, bytes, { timeoutMs: leftMs, signal }, this.#context),
    );
    this.#underWay = Promise.allSettled([earlier, done]).then(() => {});
    return done;
  }
}

/** Resolves with what is left of `timeoutMs`. */
function awaitTurn(earlier: Promise<unknown>, timeoutMs: number, signal?: AbortSignal): Promise<number> {
  const startedAt = performance.now();
  const settled = new AbortController();
  return new Promise<number>((resolve, reject) => {
    signal?.throwIfAborted();
    signal?.addEventListener('abort', () => reject(signal.reason), { signal: settled.signal });
    const message =
      'timed out behind an earlier resize of this lease, which still waits. Wait longer, or abort that one.';
    const deadline = new Deadline(() => reject(new VramkitError('ACQUIRE_TIMEOUT', message)));
    deadline.setWithin(timeoutMs);
    settled.signal.addEventListener('abort', () => deadline.cancel());
    void earlier.then(() => resolve(Math.max(0, timeoutMs - (performance.now() - startedAt))));
  }).finally(() => settled.abort());
}

async function resize(held: HeldLease, bytes: number, options: ResizeOptions, context: LeaseContext): Promise<void> {
  options.signal?.throwIfAborted();
  const entry = held.entryTo(ACTION);
  const { reservation } = entry;
  const isSame = reservation.kind === 'sized' && bytes === reservation.bytes;
  // Where the guard has already added that memory, it becomes the lease's own at once, so that it is not given up.
  if (bytes > askedSize(entry) && bytes <= reservedBytes(reservation))
    context.ledger.putLease(resizedLease(entry, reservedBytes(reservation), entry.workersPerDevice, bytes));
  // After `markAllocated` the rest of its size may have gone to others, so it has to be asked for again.
  if (isSame ? reservation.state === 'allocated' : bytes > reservedBytes(reservation))
    await grow(held, bytes, options, context);
  // One that had no size may be using more than the size that it has just got.
  if (bytes >= ceilingOf(entry)) return;
  const state = await readHost(context, { waiters: false, signal: options.signal });
  // The guard may have changed the lease while the driver was read.
  const current = held.entryTo(ACTION);
  const mostBytes = ceilingOf(entry) === Infinity ? Infinity : ceilingOf(current);
  shrinkTo(Math.max(bytes, leastSizeOf(current, state)), mostBytes, held, context);
}

function grow(
  held: HeldLease,
  bytes: number,
  { timeoutMs = Infinity, signal }: ResizeOptions,
  context: LeaseContext,
): Promise<void> {
  const { settings, observer, scheduler } = context;
  const waiter = growthWaiter(held.grant.waiter, held.entryTo(ACTION), bytes, settings, observer.clock());
  const released = new VramkitError('LEASE_RELEASED', 'the lease was released while it waited to grow.');
  held.onRelease = () => scheduler.refuse(waiter.id, released);
  return new Promise((resolve, refuse) => {
    const grant = (grown: LeaseEntry) => {
      held.limit?.setBytes(reservedBytes(grown.reservation));
      resolve();
    };
    scheduler.submit({ waiter, timeoutMs, signal, grant, refuse });
  });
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
