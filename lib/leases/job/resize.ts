// Changes the size of a lease that is held.
import { VramkitError } from '../../errors';
import { shareOf } from '../decide/state';
import { readHost } from '../host-state';
import { ceilingOf } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { growthWaiter, resizedLease, sizeFields } from '../queue/claims';
import { Deadline } from '../queue/deadline';
import { leastNeeded } from '../usage/in-use';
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
  // After `markAllocated` the rest of its size may have gone to others, so it has to be asked for again.
  if (isSame ? reservation.state === 'allocated' : bytes > reservedBytes(reservation))
    await grow(held, bytes, options, context);
  // One that had no size may be using more than the size that it has just got.
  if (bytes < ceilingOf(entry)) await shrink(held, bytes, ceilingOf(entry), options, context);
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
    const grant = () => {
      held.limit?.setBytes(bytes);
      resolve();
    };
    scheduler.submit({ waiter, timeoutMs, signal, grant, refuse });
  });
}

async function shrink(
  held: HeldLease,
  bytes: number,
  mostBytes: number,
  { signal }: ResizeOptions,
  context: LeaseContext,
) {
  const { ledger, settings } = context;
  const state = await readHost(context, { waiters: false, signal });
  const entry = held.entryTo(ACTION);
  // The limit first, so that nothing more can be allocated after the count has been read.
  const count = held.limit?.setBytes(bytes);
  const needed = entry.holdings.map(({ memoryId }) => {
    const [share, account] = [shareOf(state, entry.id, memoryId), state.accounts.get(memoryId)];
    return share && account ? leastNeeded(share, account.usage, state.nesting) : 0;
  });
  const charged = count?.cards.map(({ chargedBytes }) => chargedBytes) ?? [];
  const inUse = Math.max(...needed, ...charged);
  const size = Math.min(mostBytes, Math.max(bytes, inUse));
  held.limit?.setBytes(size);
  ledger.putLease(resizedLease(entry, size, sizeFields(size, settings).workersPerDevice));
  ledger.announce();
}
