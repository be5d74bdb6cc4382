// A pool's waiting requests, and the loop that measures, decides and grants.
import { codeOf, messageOf, VramkitError, type Warning } from '../errors';
import type { Probe, Snapshot } from '../probe/types';
import { admit, type Decisions } from './admission';
import { Alarm } from './alarm';
import { Audience } from './audience';
import { newLease } from './claims';
import { commitLeases } from './commit';
import { type Entries, type LeaseEntry, MOST_WAITERS, type Waiter } from './entries';
import type { Ledger } from './ledger/index';
import { Pace } from './pace';
import { type Survey, survey } from './survey';
import type { Standing } from './types';
import type { Unit } from './units';
import { acquireTimeout, neverFits } from './wording';

export interface Ticket {
  waiter: Waiter;
  spawned: boolean;
  timeoutMs: number;
  signal?: AbortSignal;
  onWait?: (standing: Standing) => void;
  /** Exactly one of these two is called, once. */
  grant(entry: LeaseEntry, units: Unit[]): void;
  refuse(reason: unknown): void;
}

export interface DeskSettings {
  ledger: Ledger;
  probe: Probe;
  firstSnapshot: Snapshot;
  pollIntervalMs: number;
  settleMs: number;
  warn(warning: Warning): void;
}

const queueFull = () =>
  new VramkitError(
    'QUEUE_FULL',
    `${MOST_WAITERS} requests are waiting already. Try later, or keep the backlog in a job queue.`,
  );

export class Desk {
  readonly #settings: DeskSettings;
  readonly #ledger: Ledger;
  readonly #pace: Pace;
  readonly #tickets = new Map<string, Ticket & { cleanUp(): void }>();
  /** The ids of the tickets that no look has covered yet. */
  readonly #unseen = new Set<string>();
  readonly #audience = new Audience();
  #calledOn = new Set<string>();
  #last: { survey: Survey; waiting: Decisions['waiting'] };
  #probeFailure: unknown;
  #expectsRoom = false;
  #stopListening: (() => void) | undefined;
  #abandon: AbortController | undefined;

  constructor(settings: DeskSettings) {
    this.#settings = settings;
    this.#ledger = settings.ledger;
    this.#pace = new Pace(() => this.#look(), settings.pollIntervalMs);
    this.#last = { survey: survey({ leases: [], waiters: [], returning: [] }, settings.firstSnapshot, 0), waiting: [] };
  }

  submit(ticket: Ticket): void {
    const { waiter, signal, timeoutMs } = ticket;
    if (this.#tickets.size >= MOST_WAITERS) throw queueFull();
    const abort = () => this.#refuse(waiter.id, signal?.reason);
    const deadline = new Alarm(() => this.#timeOut(waiter.id));
    if (timeoutMs > 0) deadline.ringWithin(timeoutMs);
    signal?.addEventListener('abort', abort);
    const cleanUp = () => {
      deadline.cancel();
      signal?.removeEventListener('abort', abort);
    };
    this.#tickets.set(waiter.id, { ...ticket, cleanUp });
    this.#unseen.add(waiter.id);
    if (ticket.onWait && timeoutMs > 0) this.#audience.add(waiter.id, ticket.onWait);
    try {
      this.#stopListening ??= this.#ledger.listen((called) => this.#pace.wake(called));
      this.#ledger.enqueue(waiter);
      this.#pace.now();
    } catch (error) {
      this.#refuse(waiter.id, error);
    }
  }

  refuseAll(reason: unknown): void {
    for (const id of [...this.#tickets.keys()]) this.#refuse(id, reason);
  }

  async #look(): Promise<void> {
    // One who is far back in the queue looks without the lock first, since there is seldom room.
    const mayGrant = this.#unseen.size > 0 || this.#pace.position <= 1 || this.#expectsRoom;
    const endTurn = mayGrant ? await this.#ledger.takeTurn() : undefined;
    try {
      if (this.#tickets.size === 0) return;
      const newcomers = [...this.#unseen];
      const entries = this.#ledger.read();
      const reading = await this.#measure(entries);
      if (!reading || this.#decide(reading, mayGrant)) this.#welcome(newcomers, entries);
    } catch (error) {
      this.refuseAll(error);
    } finally {
      endTurn?.();
    }
    if (this.#ledger.watchOthers()) this.#pace.wake(false);
  }

  /** Undefined if the probe failed. It is tried again for as long as anyone waits. */
  async #measure(entries: Entries): Promise<Survey | undefined> {
    const { probe, settleMs, warn } = this.#settings;
    this.#abandon = new AbortController();
    const { signal } = this.#abandon;
    let reading: Survey | undefined;
    try {
      // A probe of the user's own may ignore the signal.
      const abandoned = new Promise<never>((_, reject) => signal.addEventListener('abort', reject));
      const snapshot = await Promise.race([probe.snapshot({ fresh: true, signal }), abandoned]);
      if (snapshot.source === 'none') throw new Error(snapshot.warnings[0]?.message ?? 'no driver answered');
      for (const warning of snapshot.warnings ?? []) warn(warning);
      reading = survey(entries, snapshot, settleMs);
      this.#probeFailure = undefined;
    } catch (error) {
      if (signal.aborted) return undefined;
      this.#probeFailure = error;
      warn({
        code: codeOf(error) ?? 'PROBE_FAILED',
        message: `the GPUs cannot be read, so requests wait: ${messageOf(error)}`,
      });
    } finally {
      this.#abandon = undefined;
    }
    this.#ledger.awake = reading !== undefined;
    return reading;
  }

  /** Acts on a reading. False if that came to nothing, and another look is due at once. */
  #decide(reading: Survey, mayGrant: boolean): boolean {
    const decisions = admit(reading.units, reading.accounts, reading.entries, reading.nowMs);
    const { granted, waiting, refused } = decisions;
    const ours = granted.filter(({ waiter }) => this.#tickets.has(waiter.id));
    this.#expectsRoom = ours.length > 0 && !(mayGrant && this.#grant(ours, reading));
    if (this.#expectsRoom) {
      this.#pace.now();
      return false;
    }
    this.#last = { survey: reading, waiting };
    if (mayGrant) this.#callOnOthers(decisions, ours.length > 0);
    for (const { waiter, reason } of refused) {
      if (reason.code === 'never-fits' && this.#tickets.has(waiter.id))
        this.#refuse(waiter.id, neverFits(waiter, reason, reading));
    }
    this.#pace.position = waiting.findIndex(({ waiter }) => this.#tickets.has(waiter.id)) + 1 || 1;
    this.#audience.tell(waiting, reading.units, (id, error) => this.#refuse(id, error));
    return true;
  }

  /** False if another process granted on the same memory at the same moment. */
  #grant(grants: Decisions['granted'], reading: Survey): boolean {
    const leases = grants.map(({ waiter, units }) => {
      const spawned = this.#tickets.get(waiter.id)?.spawned ?? false;
      return { entry: newLease(waiter, units, reading.accounts, spawned), units };
    });
    const entries = leases.map(({ entry }) => entry);
    if (!commitLeases(this.#ledger, entries, reading.entries)) return false;
    for (const { entry, units } of leases) this.#withdraw(entry.id)?.grant(entry, units);
    return true;
  }

  /** Wakes the pools that there is room for, and after a grant of ours the one that is now first. Each waiter once. */
  #callOnOthers({ granted, waiting }: Decisions, grantedOurs: boolean): void {
    const due = [...granted, ...waiting.slice(0, grantedOurs ? 1 : 0)].map(({ waiter }) => waiter);
    const pools = new Set(due.flatMap(({ id, poolId }) => (this.#calledOn.has(id) ? [] : poolId)));
    for (const poolId of pools) this.#ledger.callOn(poolId);
    this.#calledOn = new Set(due.map(({ id }) => id));
  }

  /** Turns away those newcomers that only try once, or that the host's queue has no place for. */
  #welcome(newcomers: string[], entries: Entries): void {
    let excess = entries.waiters.length - MOST_WAITERS;
    for (const id of newcomers.reverse()) {
      if (!this.#unseen.delete(id)) continue;
      if (excess-- > 0) this.#refuse(id, queueFull());
      else if (this.#tickets.get(id)?.timeoutMs === 0) this.#timeOut(id);
    }
  }

  #timeOut(id: string): void {
    const ticket = this.#tickets.get(id);
    if (!ticket) return;
    const { survey: last, waiting } = this.#last;
    const index = waiting.findIndex(({ waiter }) => waiter.id === id);
    const standing = waiting[index] && { position: index + 1, reason: waiting[index].reason };
    this.#refuse(
      id,
      acquireTimeout(ticket.waiter, { timeoutMs: ticket.timeoutMs, last, standing, probeFailure: this.#probeFailure }),
    );
  }

  #refuse(id: string, reason: unknown): void {
    const ticket = this.#withdraw(id);
    if (!ticket) return;
    ticket.refuse(reason);
    // Cards may have been kept for it.
    this.#ledger.announce();
  }

  #withdraw(id: string): Ticket | undefined {
    const ticket = this.#tickets.get(id);
    if (!ticket) return undefined;
    ticket.cleanUp();
    for (const collection of [this.#tickets, this.#unseen, this.#audience]) collection.delete(id);
    this.#ledger.dequeue(id);
    if (this.#tickets.size === 0) {
      this.#pace.stop();
      this.#abandon?.abort();
      this.#stopListening?.();
      this.#stopListening = undefined;
    }
    return ticket;
  }
}
