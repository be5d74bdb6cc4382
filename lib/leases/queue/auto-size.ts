// The size of a request that takes it from the job's earlier runs, and follows them while it waits.
import { type JobHistory, type JobRecord, type LearntSize, retrySize } from '../../history/index';
import { attainableBytes } from '../decide/attainable';
import type { HostState } from '../decide/state';
import type { Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import type { PoolSettings } from '../options';
import { sizeFields } from './claims';
import type { Resizer } from './pending-request';

/** Why a job has its size. */
export interface SizeChoice {
  /** Null: it runs alone, to be measured. */
  wanted: LearntSize | null;
  /** That, or less where the card has no more, or more on a last try. */
  vramBytes: number | undefined;
  /** Set where `vramBytes` is not the wanted size, but all that its card or the lease that it runs under can give. */
  allOf?: 'card' | 'parent';
}

export interface Retry {
  /** A try of the same job that ran out of its reservation. This one gets more, whatever the request's `vram`. */
  earlierTry?: JobRecord;
  /** No retry will follow this one, so it gets all that a card can give. It counts only with `earlierTry`. */
  isLastTry?: boolean;
}

export class AutoSize implements Resizer {
  choice: SizeChoice = { wanted: null, vramBytes: undefined };
  readonly #history: JobHistory | undefined;
  readonly #earlierTry: JobRecord | undefined;
  readonly #isLastTry: boolean;
  readonly #settings: PoolSettings;

  /** With no `history`, only the `earlierTry` counts. */
  constructor(history: JobHistory | undefined, { earlierTry, isLastTry = false }: Retry, settings: PoolSettings) {
    this.#history = history;
    this.#earlierTry = earlierTry;
    this.#isLastTry = isLastTry && earlierTry !== undefined;
    this.#settings = settings;
  }

  hasNews(): boolean {
    return this.choice.wanted === null && this.#wanted() !== null;
  }

  resize(waiter: Waiter, state?: HostState): Waiter {
    const before = this.choice.vramBytes;
    const wanted = this.#wanted();
    this.choice = wanted && state ? this.#fitted(wanted, waiter, state) : { wanted, vramBytes: wanted?.vramBytes };
    return state && this.choice.vramBytes === before ? waiter : this.#sized(waiter, this.choice.vramBytes);
  }

  #sized(waiter: Waiter, vramBytes: number | undefined): Waiter {
    const { amount, workersPerDevice } = sizeFields(vramBytes, this.#settings);
    return {
      ...waiter,
      reservation: revised(waiter.reservation, amount),
      workersPerDevice: vramBytes === undefined ? 1 : workersPerDevice,
    };
  }

  /** Cuts the wanted size to what a card can give, or on a last try raises it to that. */
  #fitted(wanted: LearntSize, waiter: Waiter, state: HostState): SizeChoice {
    // With the wanted size, the request waits for that much or is refused.
    const asWanted = { wanted, vramBytes: wanted.vramBytes };
    const mostBytes = attainableBytes(wanted.seenBytes, this.#sized(waiter, wanted.vramBytes), state);
    if (mostBytes === null || !this.#isWorthTrying(mostBytes)) return asWanted;
    if (mostBytes >= wanted.vramBytes && !this.#isLastTry) return asWanted;
    return { wanted, vramBytes: mostBytes, allOf: state.nesting.parentOf(waiter) ? 'parent' : 'card' };
  }

  /** Another try is no use with no more than the last one had, or with less than it asked its limit for. */
  #isWorthTrying(vramBytes: number): boolean {
    const earlier = this.#earlierTry;
    return !earlier || (vramBytes > earlier.vramBytes && vramBytes >= (earlier.wantedBytes ?? 0));
  }

  #wanted(): LearntSize | null {
    const learnt = this.#history?.learn() ?? null;
    const retry = this.#earlierTry && retrySize(this.#earlierTry);
    return retry && retry.vramBytes > (learnt?.vramBytes ?? 0) ? retry : learnt;
  }
}
