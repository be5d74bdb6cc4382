import type { Reason } from '../decide/admission';
import { describeReason } from '../decide/reasons';
import type { HostState } from '../decide/state';
import type { LeasableDevice } from '../model/devices';
import type { LeaseEntry, Waiter } from '../model/entries';
import type { Standing } from '../types';
import { Deadline } from './deadline';

const NEWS_POLL_MS = 1000;

/** Adjusts the size of a request whose size can change while it waits. */
export interface Resizer {
  /**
   * Returns the waiter with its current size, or the same object if nothing has changed. It is called in every round.
   */
  resize(waiter: Waiter, state?: HostState): Waiter;
  /**
   * Whether the size may have changed, so that an extra round should run. It is called once a second, so it must be
   * cheap.
   */
  hasNews(): boolean;
}

export interface Submission {
  waiter: Waiter;
  resizer?: Resizer;
  timeoutMs: number;
  signal?: AbortSignal;
  onWait?: (standing: Standing) => void;
  onFirstWait?(standing: Standing): void;
  /** Either `grant` or `refuse` is called, exactly once. */
  grant(lease: LeaseEntry, devices: LeasableDevice[], state: HostState): void;
  refuse(reason: unknown): void;
}

/**
 * The `code` for `onWait`. The obstacle `drained` is given only to a request that would otherwise fit, so that is
 * `kept`.
 */
function codeFor(reason: Reason, { devices, gpus }: Waiter): Standing['code'] {
  if (reason.code === 'max-workers') return reason.code;
  const kinds = [...reason.obstacles.values()].map(({ kind }) => kind);
  const fullCount = kinds.filter((kind) => kind !== 'drained').length;
  return kinds.includes('drained') && devices.length - fullCount >= gpus ? 'kept' : 'no-room';
}

/** A request while it waits. This class owns its time-out, its abort signal and its `onWait` listener. */
export class PendingRequest {
  /** The request's entry in the ledger. It is replaced whenever the request changes. */
  waiter: Waiter;
  readonly submission: Submission;
  readonly #deadline: Deadline;
  readonly #onAbort: () => void;
  readonly #newsPoll: NodeJS.Timeout | undefined;
  #heard: Standing | undefined;

  constructor(submission: Submission, on: { timeout(): void; abort(): void; news(): void }) {
    this.submission = submission;
    this.waiter = submission.waiter;
    this.#onAbort = on.abort;
    this.#deadline = new Deadline(on.timeout);
    if (submission.timeoutMs > 0) this.#deadline.setWithin(submission.timeoutMs);
    submission.signal?.addEventListener('abort', on.abort);
    const { resizer } = submission;
    this.#newsPoll = resizer && setInterval(() => resizer.hasNews() && on.news(), NEWS_POLL_MS).unref();
  }

  /** Calls `onWait` if the request's position or reason has changed. An error that the listener throws is passed on. */
  tell(position: number, reason: Reason, state: HostState): void {
    const { onWait, onFirstWait } = this.submission;
    if (this.#heard && !onWait) return;
    const standing = {
      position,
      code: codeFor(reason, this.waiter),
      reason: describeReason(this.waiter, reason, state),
    };
    if (this.#heard?.position === position && this.#heard.reason === standing.reason) return;
    if (!this.#heard) onFirstWait?.(standing);
    this.#heard = standing;
    onWait?.({ ...standing });
  }

  close(): void {
    this.#deadline.cancel();
    clearInterval(this.#newsPoll);
    this.submission.signal?.removeEventListener('abort', this.#onAbort);
  }
}
