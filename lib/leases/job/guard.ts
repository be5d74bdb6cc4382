// The guard, from the holder's side. It lets a job's lease grow into memory that nobody has reserved, refuses the job
// the memory of other leases, and takes the lease back towards its size when the job has freed the memory.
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
import { type GuardedJob, type Ruling, ruleOn } from '../decide/guard';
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
  /** What was in the way of the last refusal, in words. */
  #shortage = '';
  #hasGrownSinceSample = false;
  #wasSilent = false;

  constructor(held: HeldLease, count: JobCount, context: LeaseContext) {
    this.#held = held;
    this.#count = count;
    this.#context = context;
    // If the driver or the ledger fails, the job gets what it would have got with no guard.
    this.#socket = listenForQuestions((question) => this.#answer(question).catch(() => 'allowed'));
  }

  /** Sets what the job may have without asking. This also tells a job that met with silence that it may ask again. */
  allow(bytes: number): void {
    this.#wasSilent ||= this.#count.read().guard?.silent === true;
    this.#count.guard(this.#socket.holder, bytes);
  }

  /** Takes in a reading of the host, and gives up what the lease has grown by and no longer needs. */
  onState(state: HostState, entry: LeaseEntry): void {
    // What the lease has just grown by may not be allocated yet.
    if (entry.askedBytes === null || this.#hasGrownSinceSample) this.allow(reservedSize(entry));
    else {
      // An estimate may include a neighbour's memory, and the count does not.
      const countedBytes = largestIn(this.#count.read(), 'chargedBytes');
      const leastBytes = Math.max(entry.askedBytes, leastSizeOf(entry, state, { saidBytes: countedBytes }));
      shrinkTo(leastBytes, reservedSize(entry), this.#held, this.#context);
    }
    this.#hasGrownSinceSample = false;
  }

  /** What the user should know so far. The count says what was refused, since a job may have stopped waiting for us. */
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
    void held.follow(); // The samples take the lease back to its size.
    const parentRefused = (await this.#askParent(question)) === 'refused';
    for (;;) {
      const { ruling, job, state } = await this.#rule(question, parentRefused);
      if (ruling.answer === 'refused') {
        const [shortage] = ruling.shortages;
        this.#shortage = shortage ? describeShortage(shortage, job.lease, state) : '';
        return 'refused';
      }
      // A commit fails when another lease was granted at the same moment, and the next reading shows that one.
      if (!this.#growTo(ruling.leaseBytes, state)) continue;
      this.allow(reservedSize(held.entryTo(ACTION)));
      return ruling.answer;
    }
  }

  /** A nested lease draws on its parent. Where the parent has too little, the parent's own guard is asked for the rest. */
  async #askParent(question: Question): Promise<Answer | undefined> {
    const { entry, driver } = this.#held.grant;
    if (entry.parentId === null) return undefined;
    // With a refusal assumed, the ruling lists every shortage, also where the lease has no sibling.
    const { ruling, job, state } = await this.#rule(question, true);
    const parent = state.nesting.parentOf(job.lease);
    const guard = parent && readCount(countPath(parent.id, driver.simulated))?.guard;
    if (!guard || ruling.shortages.length === 0) return undefined;
    const wantedBytes = reservedSize(parent) + Math.max(...ruling.shortages.map(({ missingBytes }) => missingBytes));
    return askHolder(guard.holder, { wantedBytes, pendingBytes: question.pendingBytes });
  }

  /** Where a torn reading could be all that lets the job through, the driver is read again, as it is for any grant. */
  async #rule(
    question: Question,
    parentRefused: boolean,
  ): Promise<{ ruling: Ruling; job: GuardedJob; state: HostState }> {
    const { ledger, observer, probe, warn } = this.#context;
    const { grant } = this.#held;
    const entries = ledger.read({ waiters: false });
    const lease = entries.leases.find(({ id }) => id === grant.entry.id) ?? this.#held.entryTo(ACTION);
    const job = { ...grant.waiter, lease, levels: grant.levels, parentRefused };
    const snapshot = freshReadings(probe, warn, new AbortController().signal);
    const state = await confirmedState(
      async (again) => hostState(entries, await snapshot(again), observer),
      (each) => (ruleOn(question, job, each).answer === 'refused' ? '' : 'the memory'),
    );
    return { ruling: ruleOn(question, job, state), job, state };
  }

  #growTo(bytes: number, state: HostState): boolean {
    const entry = this.#held.entryTo(ACTION);
    if (bytes <= reservedSize(entry)) return true;
    this.#hasGrownSinceSample = true;
    return commitLeases(this.#context.ledger, [guardedLease(entry, bytes)], state);
  }
}
