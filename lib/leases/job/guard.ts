// The guard, from the holder's side. It lets a job's lease grow into memory that nobody has reserved, refuses the job
// the memory of other leases, and takes the lease back towards its size when the job has freed the memory.
import type { Warning } from '../../errors';
import { type Answer, type JobCount, listenForQuestions, type Question, type QuestionSocket } from '../../limit/index';
import { formatBytes, GiB, MiB, plural } from '../../text/quantities';
import { atWorst, isInDoubt, MOST_READINGS, sounderOf } from '../decide/confirmation';
import { type Ruling, ruleOn } from '../decide/guard';
import { who } from '../decide/reasons';
import type { HostState } from '../decide/state';
import { hostState } from '../host-state';
import { askedSize, type LeaseEntry } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { resizedLease } from '../queue/claims';
import { commitLeases } from '../queue/commit';
import { freshReadings } from '../queue/fresh-reading';
import type { HeldLease, LeaseContext } from './lease';
import { shrinkOn } from './resize';

const ACTION = 'guard its job';
const MOST_RIVALS_NAMED = 3;

const sizeOf = ({ reservation }: LeaseEntry) => reservedBytes(reservation);

function describeRivals(rivals: LeaseEntry[], state: HostState): string {
  const largest = rivals.toSorted((a, b) => sizeOf(b) - sizeOf(a)).slice(0, MOST_RIVALS_NAMED);
  const named = largest.map((rival) => `${who(rival, state)} with ${formatBytes(sizeOf(rival))}`);
  const more = rivals.length > largest.length ? ` and ${plural(rivals.length - largest.length, 'other')}` : '';
  return named.join(', ') + more;
}

const asFlag = (bytes: number) => (bytes % GiB === 0 ? `${bytes / GiB}G` : `${Math.ceil(bytes / MiB)}M`);

export class Guard {
  readonly #held: HeldLease;
  readonly #count: JobCount;
  readonly #context: LeaseContext;
  readonly #socket: QuestionSocket;
  /** Who was in the way of the last refusal, in words. */
  #rivals = '';

  constructor(held: HeldLease, count: JobCount, context: LeaseContext) {
    this.#held = held;
    this.#count = count;
    this.#context = context;
    // If the driver or the ledger fails, the job gets what it would have got with no guard.
    this.#socket = listenForQuestions((question) => this.#answer(question).catch(() => 'allowed'));
  }

  /** Sets what the job may have without asking. This also tells a job that met with silence that it may ask again. */
  allow(bytes: number): void {
    this.#count.guard(this.#socket.holder, bytes);
  }

  /** Takes in a reading of the host, and gives up what the lease has grown by and no longer needs. */
  onState(state: HostState, entry: LeaseEntry): void {
    if (entry.askedBytes === null) this.allow(sizeOf(entry));
    else shrinkOn(state, this.#held, entry.askedBytes, this.#context, sizeOf(entry));
  }

  /** Says what the job was last refused. The count tells, since a job may have stopped waiting for our answer. */
  refusal(): Warning | undefined {
    const { refused } = this.#count.read();
    if (!refused) return undefined;
    const { askedBytes, usedBytes } = refused;
    const message =
      `the job was refused memory past its size of ${formatBytes(this.#held.lease.vramBytes)}: it asked for ` +
      `${formatBytes(askedBytes)} while holding ${formatBytes(usedBytes)}, and the rest is reserved by ${this.#rivals}. ` +
      `If it needs that memory, give it --vram ${asFlag(askedBytes + usedBytes)} or more.`;
    return { code: 'ALLOCATION_REFUSED', message };
  }

  close(): void {
    this.#socket.close();
  }

  async #answer(question: Question): Promise<Answer> {
    const held = this.#held;
    void held.follow(); // The samples take the lease back to its size.
    for (;;) {
      const { ruling, state } = await this.#rule(question);
      if (ruling.answer === 'refused') {
        this.#rivals = describeRivals(ruling.rivals, state);
        return 'refused';
      }
      // A commit fails when another lease was granted at the same moment, and the next reading shows that one.
      if (!this.#growTo(ruling.leaseBytes, state)) continue;
      this.allow(sizeOf(held.entryTo(ACTION)));
      return ruling.answer;
    }
  }

  /** Where a torn reading could be all that lets the job through, the driver is read again, as it is for any grant. */
  async #rule(question: Question): Promise<{ ruling: Ruling; state: HostState }> {
    const { ledger, observer, probe, warn } = this.#context;
    const { grant } = this.#held;
    const entries = ledger.read({ waiters: false });
    const lease = entries.leases.find(({ id }) => id === grant.entry.id) ?? this.#held.entryTo(ACTION);
    const job = { ...grant.waiter, lease };
    const snapshot = freshReadings(probe, warn, new AbortController().signal);
    const isSafe = (state: HostState) => ruleOn(question, job, atWorst(state)).answer !== 'refused';

    let state = hostState(entries, await snapshot(false), observer);
    for (let readings = 1; readings < MOST_READINGS.decisive && isInDoubt(state) && !isSafe(state); readings++)
      state = sounderOf(state, hostState(entries, await snapshot(true), observer));
    return { ruling: ruleOn(question, job, state), state };
  }

  #growTo(bytes: number, { entries }: HostState): boolean {
    const entry = this.#held.entryTo(ACTION);
    if (bytes <= sizeOf(entry)) return true;
    const { reservation, ...grown } = resizedLease(entry, bytes, entry.workersPerDevice, askedSize(entry));
    // The memory must be held back until it is allocated, also after `markAllocated`.
    const lease: LeaseEntry = { ...grown, reservation: { ...reservation, state: 'granted' } };
    return commitLeases(this.#context.ledger, [lease], entries);
  }
}
