// Acts on each sample of one lease's usage. It records the peak, gives warnings, applies `enforce`, and lets the guard
// shrink a grown lease.
import { messageOf } from '../../errors';
import type { Count } from '../../limit/index';
import type { HostState } from '../decide/state';
import { hasUnseenGrant } from '../decide/unseen-grants';
import { readHost } from '../host-state';
import { ceilingOf, isInProcess, type LeaseEntry, MOST_ATTACHED, reservedSize } from '../model/entries';
import { msSince } from '../model/time';
import type { LeaseEnd, LeaseUsage } from '../types';
import { isUnder, type ListedProcess } from '../usage/listed-processes';
import type { HeldLease, LeaseContext } from './lease';
import { limitEnd } from './limit';
import type { SampleListener } from './sampler';
import { UsageRecord, usageIn } from './usage-record';

const ENFORCE_GRACE_MS = 5000;
/**
 * The most readings that one `usage` call takes. It reads again if this process took another lease during the reading.
 */
const MOST_READINGS = 3;

export class UsageMonitor implements SampleListener {
  /** The largest size that the lease has had. Infinity if it has ever been without a size. */
  largestSize: number;
  readonly #held: HeldLease;
  readonly #context: LeaseContext;
  readonly #record: UsageRecord;

  constructor(held: HeldLease, context: LeaseContext) {
    const { entry, enforce, levels } = held.grant;
    this.#held = held;
    this.#context = context;
    this.largestSize = ceilingOf(entry);
    this.#record = new UsageRecord(enforce, levels);
  }

  async usage(): Promise<LeaseUsage> {
    const entry = this.#held.entryTo('measure its usage');
    let state: HostState;
    let readings = 0;
    do state = await readHost(this.#context, { waiters: false });
    while (++readings < MOST_READINGS && this.#includesNewerLease(state, entry));
    this.onState(state);
    return usageIn(state, entry, this.#held.limit?.read());
  }

  /** The job's peak, times and refusals so far. */
  summary(count: Count | undefined): LeaseEnd {
    const { entry, askedAt } = this.#held.grant;
    this.#record.notePeak(count, this.largestSize);
    const { peak, outgrown } = this.#record;
    return {
      peakBytes: peak.usedBytes,
      peakSource: peak.source,
      waitedMs: Math.max(0, msSince(askedAt, entry.since)),
      ranMs: msSince(entry.since, this.#context.observer.clock()),
      outgrown,
      enforced: this.#held.processes?.supervisor.reason === 'outgrown',
      ...limitEnd(count),
    };
  }

  onState(state: HostState): void {
    const { entry, processes, limit, grant } = this.#held;
    if (!entry || this.#includesNewerLease(state, entry)) return;
    const members = new Set(processes?.supervisor.follow().map(({ pid }) => pid));
    const isOurs = ({ pid, leaseId, ancestry }: ListedProcess) =>
      ancestry.length > 0 && (members.has(pid) || leaseId === entry.id);
    if (processes) this.#attachEscaped(entry, state, isOurs);
    const warnings = this.#record.note(state, entry, isOurs, limit?.read());
    limit?.guard?.onState(state, entry);
    warnings.push(...(limit?.guard?.warnings() ?? []).filter(({ code }) => this.#record.isFirst(code)));
    if (this.#record.outgrown && grant.enforce && !processes?.supervisor.reason)
      void processes?.supervisor.stop({ reason: 'outgrown', graceMs: grant.graceMs ?? ENFORCE_GRACE_MS });
    for (const warning of warnings) this.#held.warn(warning);
  }

  onFailure(error: unknown): void {
    const code = 'USAGE_UNREADABLE';
    if (this.#held.processes?.supervisor.reason || !this.#record.isFirst(code)) return;
    this.#context.warn({ code, message: `the job's memory cannot be read just now: ${messageOf(error)}` });
  }

  /**
   * Attaches the job's GPU processes that no longer descend from an attached process, such as daemons. Only the holder
   * knows that they are the job's, so it records them in the ledger for other processes.
   */
  #attachEscaped(
    { holdings, attached }: LeaseEntry,
    state: HostState,
    isOurs: (listed: ListedProcess) => boolean,
  ): void {
    const escaped = holdings
      .flatMap(({ memoryId }) => state.accounts.get(memoryId)?.view.processes ?? [])
      .filter((listed) => isOurs(listed) && !isUnder(listed, attached))
      .map(({ pid, ancestry }) => ({ pid, startTicks: ancestry[0]?.startTicks ?? null }));
    if (escaped.length > 0) this.#held.amend({ attached: [...attached, ...escaped].slice(-MOST_ATTACHED) });
  }

  /**
   * Whether this process took another lease during the reading. That lease's memory would be attributed to `lease`,
   * which would then seem to have outgrown its size, so such a reading must be discarded.
   */
  #includesNewerLease(state: HostState, lease: LeaseEntry): boolean {
    if (!isInProcess(lease) || (usageIn(state, lease).usedBytes ?? 0) <= reservedSize(lease)) return false;
    const memoryIds = lease.holdings.map(({ memoryId }) => memoryId);
    try {
      return hasUnseenGrant(this.#context.ledger.read({ waiters: false }), state.entries, memoryIds);
    } catch {
      return true; // The next reading reports the error.
    }
  }
}
