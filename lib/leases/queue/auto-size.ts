// Chooses a request's size from the job's earlier runs, and updates that size if another run ends while the request
// waits.
import { type JobHistory, type JobRecord, type LearntSize, retrySize } from '../../history/index';
import { attainableBytes } from '../decide/attainable';
import type { HostState } from '../decide/state';
import type { Waiter } from '../model/entries';
import { revised } from '../model/reservation';
import type { PoolSettings } from '../options';
import { sizeFields } from './claims';
import type { Resizer } from './pending-request';

/** The size that was chosen for a job, and why. */
export interface SizeChoice {
  /**
   * The size that earlier runs call for. Null if there are none, so that the job runs alone in order to be measured.
   */
  wanted: LearntSize | null;
  /** The size to ask for: the wanted size, or less if the card has no more, or more on a last try. */
  vramBytes: number | undefined;
  /** Set if `vramBytes` is not the wanted size, but all that the card or the outer lease can give. */
  allOf?: 'card' | 'parent';
}

export interface Retry {
  /**
   * The previous try of this job, which ran out of its reservation. The new try gets more, whatever the request's
   * `vram`.
   */
  earlierTry?: JobRecord;
  /** No further retry will follow, so this try gets all that a card can give. It is ignored without `earlierTry`. */
  isLastTry?: boolean;
}

export class AutoSize implements Resizer {
  choice: SizeChoice = { wanted: null, vramBytes: undefined };
  readonly #history: JobHistory | undefined;
  readonly #earlierTry: JobRecord | undefined;
  readonly #isLastTry: boolean;
  readonly #settings: PoolSettings;

  /** Without a `history`, the size is chosen from `earlierTry` alone. */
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
    // This is the fallback. The request then waits for the wanted size, or admission refuses it.
    const asWanted = { wanted, vramBytes: wanted.vramBytes };
    const mostBytes = attainableBytes(wanted.seenBytes, this.#sized(waiter, wanted.vramBytes), state);
    if (mostBytes === null || !this.#isWorthTrying(mostBytes)) return asWanted;
    if (mostBytes >= wanted.vramBytes && !this.#isLastTry) return asWanted;
    return { wanted, vramBytes: mostBytes, allOf: state.nesting.parentOf(waiter) ? 'parent' : 'card' };
  }

  /** A retry is pointless unless it gets more than the previous try had, and at least what that try was refused. */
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
