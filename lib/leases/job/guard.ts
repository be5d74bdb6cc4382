// The holder's side of the guard. It grows a job's lease into memory that nobody has reserved, refuses the job any
// memory of other leases, and shrinks the lease back towards its size when the job has freed the memory.
import type { Warning } from '../../errors';
import {
  type Answer,
  askHolder,
  type JobCount,
  listenForQuestions,
  type Question,
  type QuestionSocket,
  readCount,
} from '../../limit/index';
import { confirmedState } from '../decide/confirmation';
import { decideAllocation, type GuardDecision, type GuardedJob } from '../decide/guard';
import { describeRefusal, describeShortage } from '../decide/guard-reasons';
import type { HostState } from '../decide/state';
import { hostState } from '../host-state';
import { countPath } from '../ledger/counts';
import { type LeaseEntry, reservedSize } from '../model/entries';
import { guardedLease } from '../queue/claims';
import { commitLeases } from '../queue/commit';
import { freshReadings } from '../queue/fresh-reading';
import { largestIn } from '../usage/by-count';
import { leastSizeOf } from '../usage/least-size';
import type { HeldLease, LeaseContext } from './lease';
import { shrinkTo } from './resize';

const ACTION = 'guard its job';

const TOO_SLOW: Warning = {
  code: 'GUARD_TOO_SLOW',
  message:
    'the job got memory past its size unchecked, because the holder of its lease took over a second to answer, so other ' +
    "jobs may run out. The holder was suspended, its event loop was blocked, or the driver is slow. Raise the job's size, " +
    'or give it a limit, which needs no answer.',
};

export class Guard {
  readonly #held: HeldLease;
  readonly #count: JobCount;
  readonly #context: LeaseContext;
  readonly #socket: QuestionSocket;
  /** Why the last refused allocation did not fit, as text for the warning. */
  #shortage = '';
  #hasGrownSinceSample = false;
  #wasSilent = false;

  constructor(held: HeldLease, count: JobCount, context: LeaseContext) {
    this.#held = held;
    this.#count = count;
    this.#context = context;
    // If the driver or the ledger cannot be read, allow the allocation, just as if there were no guard.
    this.#socket = listenForQuestions((question) => this.#answer(question).catch(() => 'allowed'));
  }

  /**
   * Sets how much the job may have without asking. A job that stopped asking, because we did not answer in time, starts
   * again.
   */
  allow(bytes: number): void {
    this.#wasSilent ||= this.#count.read().guard?.silent === true;
    this.#count.guard(this.#socket.holder, bytes);
  }

  /** Is called with each sample. It shrinks a grown lease to what the job still needs. */
  onState(state: HostState, entry: LeaseEntry): void {
    // Do not shrink a lease that has just grown, because the job may not have allocated that memory yet.
    if (entry.askedBytes === null || this.#hasGrownSinceSample) this.allow(reservedSize(entry));
    else {
      // Go by the count of the job's allocations, because an estimate of its usage may include another job's memory.
      const countedBytes = largestIn(this.#count.read(), 'chargedBytes');
      const leastBytes = Math.max(entry.askedBytes, leastSizeOf(entry, state, { saidBytes: countedBytes }));
      shrinkTo(leastBytes, reservedSize(entry), this.#held, this.#context);
    }
    this.#hasGrownSinceSample = false;
  }

  /**
   * The guard's warnings so far. Refusals are taken from the job's count, since the job may not have waited for our
   * answer.
   */
  warnings(): Warning[] {
    const { refused, guard } = this.#count.read();
    const { vramBytes, devices } = this.#held.lease;
    const warnings = this.#wasSilent || guard?.silent ? [TOO_SLOW] : [];
    if (!refused) return warnings;
    const cardBytes = Math.min(...devices.map(({ memory }) => memory?.totalBytes ?? Infinity));
    const message = describeRefusal(refused, { sizeBytes: vramBytes, cardBytes, shortage: this.#shortage });
    return [...warnings, { code: 'ALLOCATION_REFUSED', message }];
  }

  close(): void {
    this.#socket.close();
  }

  async #answer(question: Question): Promise<Answer> {
    const held = this.#held;
    void held.follow(); // Sampling shrinks the lease again once the job has freed the memory.
    const parentRefused = (await this.#askParent(question)) === 'refused';
    for (;;) {
      const { decision, job, state } = await this.#decide(question, parentRefused);
      if (decision.answer === 'refused') {
        const [shortage] = decision.shortages;
        this.#shortage = shortage ? describeShortage(shortage, job.lease, state) : '';
        return 'refused';
      }
      // Growing fails if another lease was granted at the same moment. The next reading will show that lease.
      if (!this.#growTo(decision.leaseBytes, state)) continue;
      this.allow(reservedSize(held.entryTo(ACTION)));
      return decision.answer;
    }
  }

  /**
   * A nested lease gets its memory from the outer lease. If that has too little, this asks the outer lease's guard to
   * grow it.
   */
  async #askParent(question: Question): Promise<Answer | undefined> {
    const { entry, driver } = this.#held.grant;
    if (entry.parentId === null) return undefined;
    // Decide as if the outer guard had refused, so that the result lists every shortage even if this is the only nested
    // lease.
    const { decision, job, state } = await this.#decide(question, true);
    const parent = state.nesting.parentOf(job.lease);
    const guard = parent && readCount(countPath(parent.id, driver.simulated))?.guard;
    if (!guard || decision.shortages.length === 0) return undefined;
    const wantedBytes = reservedSize(parent) + Math.max(...decision.shortages.map(({ missingBytes }) => missingBytes));
    return askHolder(guard.holder, { wantedBytes, pendingBytes: question.pendingBytes });
  }

  /**
   * Decides on an allocation. As for any grant, the driver is read again if the answer depends on a doubtful reading.
   */
  async #decide(
    question: Question,
    parentRefused: boolean,
  ): Promise<{ decision: GuardDecision; job: GuardedJob; state: HostState }> {
    const { ledger, observer, probe, warn } = this.#context;
    const { grant } = this.#held;
    const entries = ledger.read({ waiters: false });
    const lease = entries.leases.find(({ id }) => id === grant.entry.id) ?? this.#held.entryTo(ACTION);
    const job = { ...grant.waiter, lease, levels: grant.levels, parentRefused };
    const snapshot = freshReadings(probe, warn, new AbortController().signal);
    const state = await confirmedState(
      async (again) => hostState(entries, await snapshot(again), observer),
      (each) => (decideAllocation(question, job, each).answer === 'refused' ? '' : 'the memory'),
    );
    return { decision: decideAllocation(question, job, state), job, state };
  }

  #growTo(bytes: number, state: HostState): boolean {
    const entry = this.#held.entryTo(ACTION);
    if (bytes <= reservedSize(entry)) return true;
    this.#hasGrownSinceSample = true;
    return commitLeases(this.#context.ledger, [guardedLease(entry, bytes)], state);
  }
}
