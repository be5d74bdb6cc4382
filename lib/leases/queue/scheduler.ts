// A pool's waiting requests, and the loop that runs rounds of admission for them.
import { codeOf, messageOf, type Warning } from '../../errors';
import type { Snapshot } from '../../probe/types';
import type { Decisions, Reason } from '../decide/admission';
import { Forecasts } from '../decide/forecasts';
import { describeOwnObstacle, describeWanted } from '../decide/reasons';
import { acquireTimeout, poolQueueFull, queueFull, refusalError } from '../decide/refusals';
import type { HostState } from '../decide/state';
import { type Host, hostState } from '../host-state';
import { isUnwritable } from '../ledger/failures';
import { MOST_WAITERS, type Waiter } from '../model/entries';
import { msSince } from '../model/time';
import { updateAsks } from './asks';
import { freshReadings } from './fresh-reading';
import { Calls, placeOf, waitersToCall } from './neighbours';
import { PendingRequest, type Submission } from './pending-request';
import { type LookResult, PollTimer } from './poll-timer';
import { type Outcome, runRound } from './round';

/**
 * We wait this long before warning that a process blocks its own request, since it may free its memory just after a
 * release.
 */
const OWN_OBSTACLE_MS = 1000;

interface SchedulerSettings extends Host {
  poolId: string;
  firstSnapshot: Snapshot;
  pollIntervalMs: number;
  maxWaiting: number | undefined;
  warn(warning: Warning): void;
  /** Is called with every reading of the host. */
  onState(state: HostState): void;
}

export class Scheduler {
  readonly #settings: SchedulerSettings;
  readonly #timer: PollTimer;
  readonly #waiterCalls: Calls;
  readonly #holderCalls: Calls;
  readonly #forecasts = new Forecasts();
  readonly #pending = new Map<string, PendingRequest>();
  /** The ids of the new requests that no round has decided on yet. */
  readonly #unseen = new Set<string>();
  /** The requests whose size may still change. */
  readonly #resizable = new Set<PendingRequest>();
  #last: { state: HostState; waiting: Decisions['waiting'] };
  #failure: unknown;
  #expectsRoom = false;
  #stopListening: (() => void) | undefined;
  #abandon: AbortController | undefined;

  constructor(settings: SchedulerSettings) {
    const { ledger, firstSnapshot, observer, pollIntervalMs } = settings;
    this.#settings = settings;
    this.#timer = new PollTimer(() => this.#look(), pollIntervalMs);
    this.#waiterCalls = new Calls((poolId) => ledger.callOn(poolId));
    this.#holderCalls = new Calls((poolId) => ledger.callHolder(poolId));
    this.#last = {
      state: hostState({ leases: [], waiters: [], leftovers: [], floors: [], readAtMs: 0 }, firstSnapshot, observer),
      waiting: [],
    };
  }

  submit(submission: Submission): void {
    const { ledger } = this.#settings;
    const { waiter, signal } = submission;
    if (this.#pending.size >= MOST_WAITERS) throw queueFull();
    const on = {
      timeout: () => this.#timeOut(waiter.id),
      abort: () => this.refuse(waiter.id, signal?.reason),
      news: () => this.#timer.now(),
    };
    const request = new PendingRequest(submission, on);
    this.#pending.set(waiter.id, request);
    if (submission.resizer) this.#resizable.add(request);
    this.#unseen.add(waiter.id);
    this.#stopListening ??= ledger.listen((called) => this.#timer.wake(called));
    this.#put(waiter);
  }

  /** Changes a request that is still waiting. The request keeps its time of arrival. */
  revise(id: string, change: (waiter: Waiter) => Waiter): void {
    const request = this.#pending.get(id);
    if (!request) return;
    request.waiter = change(request.waiter);
    this.#put(request.waiter);
  }

  setPriority(jobId: string, priority: number): void {
    for (const [id, { waiter }] of this.#pending)
      if (waiter.jobId === jobId) this.revise(id, () => ({ ...waiter, priority }));
    this.#settings.ledger.announce();
  }

  /** Rejects the waiting requests that `isChosen` selects. Returns false if there were none. */
  refuseAll(reason: unknown, isChosen: (waiter: Waiter) => boolean = () => true): boolean {
    const chosen = [...this.#pending.values()].filter(({ waiter }) => isChosen(waiter));
    for (const { waiter } of chosen) this.refuse(waiter.id, reason);
    return chosen.length > 0;
  }

  /** Whether the waiter is this pool's, is still waiting, and has not changed since the ledger was read. */
  #isOurs(waiter: Waiter): boolean {
    return this.#pending.get(waiter.id)?.waiter === waiter;
  }

  #put(waiter: Waiter): void {
    try {
      this.#settings.ledger.putWaiter(waiter);
      this.#timer.now();
    } catch (error) {
      this.refuse(waiter.id, error);
    }
  }

  async #look(): Promise<LookResult> {
    const { ledger, observer, probe, warn } = this.#settings;
    // A pool that is far back in the queue first looks without the lock, since there is seldom room for it.
    const mayGrant = this.#unseen.size > 0 || this.#timer.rank <= 1 || this.#expectsRoom;
    const unlock = mayGrant ? await ledger.lock() : undefined;
    const newcomers = [...this.#unseen];
    const abandon = new AbortController();
    this.#abandon = abandon;
    let outcome: Outcome;
    let resized = false;
    try {
      if (this.#pending.size === 0) return 'steady';
      outcome = await runRound({
        ledger,
        observer,
        mayGrant,
        forecasts: this.#forecasts,
        snapshot: freshReadings(probe, warn, abandon.signal),
        isOurs: (waiter) => this.#isOurs(waiter),
        onState: (state) => {
          this.#failRequestsOnError(() => this.#settings.onState(state));
          resized = this.#resize(state);
        },
        grant: ({ id }, lease, devices, state) => this.#withdraw(id)?.submission.grant(lease, devices, state),
      });
    } catch (error) {
      if (!abandon.signal.aborted) this.#fail(error, newcomers);
      return 'failed';
    } finally {
      this.#abandon = undefined;
      unlock?.();
    }

    this.#failure = undefined;
    ledger.awake = true;
    this.#expectsRoom = outcome.missed || (resized && mayGrant);
    if (outcome.missed || resized) this.#timer.now();
    else this.#actOn(outcome, newcomers);
    if (outcome.decisions.waiting.some(({ waiter }) => waiter.asks.length > 0 && this.#isOurs(waiter))) return 'asking';
    return outcome.state.entries.leftovers.some(({ state }) => state === 'returning') ? 'memory-returning' : 'steady';
  }

  /**
   * Updates the requests whose size can change. Returns true if any did, since the round's decisions are then out of
   * date.
   */
  #resize(state: HostState): boolean {
    let resized = false;
    for (const { waiter, submission } of [...this.#resizable]) {
      const changed = submission.resizer?.resize(waiter, state) ?? waiter;
      if (changed === waiter) continue;
      this.revise(waiter.id, () => changed);
      resized = true;
    }
    return resized;
  }

  /**
   * Handles a round that failed. Requests keep waiting and the round is tried again, unless the ledger is unusable for
   * good.
   */
  #fail(error: unknown, newcomers: string[]): void {
    const { ledger, warn } = this.#settings;
    if (isUnwritable(error)) {
      this.refuseAll(error);
      return;
    }
    this.#failure = error;
    ledger.awake = false;
    const code = codeOf(error) ?? 'PROBE_FAILED';
    const cause =
      code === 'LEDGER_UNAVAILABLE' ? 'requests wait, because' : 'the GPUs cannot be read, so requests wait:';
    this.#failRequestsOnError(() => warn({ code, message: `${cause} ${messageOf(error)}` }));
    this.#rejectOverflow(newcomers, 0);
  }

  #actOn({ state, decisions, grantedCount }: Outcome, newcomers: string[]): void {
    const { waiting, refused } = decisions;
    this.#last = { state, waiting };
    this.#waiterCalls.make(waitersToCall(this.#settings.poolId, decisions, grantedCount > 0));
    for (const { waiter, reason } of refused) {
      if (this.#isOurs(waiter)) this.refuse(waiter.id, refusalError(waiter, reason, state));
    }
    this.#rejectOverflow(newcomers, state.entries.waiters.length);
    this.#failRequestsOnError(() => this.#tellStandings(waiting, state));
    const { changed, asked } = updateAsks(
      waiting,
      (waiter) => this.#isOurs(waiter) && !this.#unseen.has(waiter.id),
      state,
    );
    for (const waiter of changed) this.revise(waiter.id, () => waiter);
    this.#holderCalls.make(asked);
    if (this.#pending.size === 0) return;
    const place = placeOf(this.#settings.poolId, waiting);
    this.#timer.rank = place.rank;
    if (this.#settings.ledger.follow(place)) this.#timer.now();
  }

  #tellStandings(waiting: Decisions['waiting'], state: HostState): void {
    let lastReason: Reason | undefined;
    waiting.forEach(({ waiter, reason }, index) => {
      const request = this.#pending.get(waiter.id);
      // Skip a request that arrived during the round, because it may still be rejected without ever waiting.
      if (!request || this.#unseen.has(waiter.id)) return;
      const isNew = reason !== lastReason || waiter.enclosingIds.length > 0;
      lastReason = reason;
      const own =
        isNew && msSince(waiter.since, state.now) >= OWN_OBSTACLE_MS && describeOwnObstacle(waiter, reason, state);
      if (own)
        this.#settings.warn({
          code: 'WAITS_FOR_ITSELF',
          message: `a request for ${describeWanted(waiter)} waits. ${own}.`,
        });
      try {
        request.tell(index + 1, reason, state);
      } catch (error) {
        this.refuse(waiter.id, error);
      }
    });
  }

  /**
   * Runs code that may call `onWarning`. If that throws, there is nowhere to report it, so we fail the waiting
   * requests.
   */
  #failRequestsOnError(act: () => void): void {
    try {
      act();
    } catch (error) {
      this.refuseAll(error);
    }
  }

  /** Rejects the new requests that may not wait: those with a time-out of 0, and those for which the queue is full. */
  #rejectOverflow(newcomers: string[], queueLength: number): void {
    const { maxWaiting = Infinity } = this.#settings;
    const ungranted = newcomers.flatMap((id) => (this.#unseen.has(id) && this.#pending.get(id)) || []);
    let hostPlaces = MOST_WAITERS - (queueLength - ungranted.length);
    let poolPlaces = maxWaiting === Infinity ? Infinity : maxWaiting - this.#countWaiting();
    for (const { waiter, submission } of ungranted) {
      this.#unseen.delete(waiter.id);
      if (submission.timeoutMs === 0) this.#timeOut(waiter.id);
      else if (!waiter.growth && poolPlaces-- <= 0) this.refuse(waiter.id, poolQueueFull(maxWaiting));
      else if (hostPlaces-- <= 0) this.refuse(waiter.id, queueFull());
    }
  }

  /** How many requests count towards `maxWaiting`. New requests that no round has seen do not, and nor do resizes. */
  #countWaiting(): number {
    return [...this.#pending].filter(([id, { waiter }]) => !waiter.growth && !this.#unseen.has(id)).length;
  }

  #timeOut(id: string): void {
    const request = this.#pending.get(id);
    if (!request) return;
    const { state: last, waiting } = this.#last;
    const index = waiting.findIndex(({ waiter }) => waiter.id === id);
    const standing = waiting[index] && { position: index + 1, reason: waiting[index].reason };
    const { timeoutMs } = request.submission;
    this.refuse(id, acquireTimeout(request.waiter, { timeoutMs, last, standing, failure: this.#failure }));
  }

  /** Rejects one request. Returns false if the request was no longer waiting. */
  refuse(id: string, reason: unknown): boolean {
    const request = this.#withdraw(id);
    if (!request) return false;
    request.submission.refuse(reason);
    // Cards may have been drained for this request, so tell the other waiters to look again.
    this.#settings.ledger.announce();
    return true;
  }

  #withdraw(id: string): PendingRequest | undefined {
    const request = this.#pending.get(id);
    if (!request) return undefined;
    request.close();
    this.#pending.delete(id);
    this.#resizable.delete(request);
    this.#unseen.delete(id);
    this.#settings.ledger.removeWaiter(id);
    if (this.#pending.size === 0) {
      this.#timer.stop();
      this.#abandon?.abort();
      this.#stopListening?.();
      this.#stopListening = undefined;
    }
    return request;
  }
}
