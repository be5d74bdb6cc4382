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
  /** That, or less where the card has no more. */
  vramBytes: number | undefined;
}

export class AutoSize implements Resizer {
  choice: SizeChoice = { wanted: null, vramBytes: undefined };
  readonly #history: JobHistory | undefined;
  readonly #earlierTry: JobRecord | undefined;
  readonly #settings: PoolSettings;

  /** With no `history`, only the `earlierTry` counts. */
  constructor(history: JobHistory | undefined, earlierTry: JobRecord | undefined, settings: PoolSettings) {
    this.#history = history;
    this.#earlierTry = earlierTry;
    this.#settings = settings;
  }

  hasNews(): boolean {
    return this.choice.wanted === null && this.#wanted() !== null;
  }

  resize(waiter: Waiter, state?: HostState): Waiter {
    const wanted = this.#wanted();
    let vramBytes = wanted && state ? attainableBytes(wanted, waiter, state) : wanted?.vramBytes;
    // Left as it is, the request waits for that much or is refused.
    if (!this.#isWorthTrying(vramBytes ?? 0)) vramBytes = wanted?.vramBytes;
    const isSame = state && vramBytes === this.choice.vramBytes;
    this.choice = { wanted, vramBytes };
    if (isSame) return waiter;
    const { amount, workersPerDevice } = sizeFields(vramBytes, this.#settings);
    return {
      ...waiter,
      reservation: revised(waiter.reservation, amount),
      workersPerDevice: wanted ? workersPerDevice : 1,
    };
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
