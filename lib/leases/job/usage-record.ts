// Records a job's usage over time, and compares it with the job's size and limit. Pure.

import type { Warning } from '../../errors';
import type { Count } from '../../limit/index';
import { setting } from '../../text/advice';
import { formatBytes } from '../../text/quantities';
import { type HostState, shareOf } from '../decide/state';
import { askedSize, type LeaseEntry, NOISE_BYTES } from '../model/entries';
import type { DeviceUsage, LeaseUsage } from '../types';
import { exceedsCount, largestIn, usageByCount } from '../usage/by-count';
import type { CardLevel } from '../usage/card-level';
import type { ListedProcess } from '../usage/listed-processes';

/** A new process's memory shows in the card's total up to this long before the driver lists the process. */
const LISTING_LAG_MS = 500;

const rank = ({ source, usedBytes }: DeviceUsage) => (!usedBytes ? 0 : source === 'estimate' ? 1 : 2);

/** Picks the higher of two usage figures. A measurement, however small, is preferred to any estimate. */
const higher = (a: DeviceUsage, b: DeviceUsage) =>
  (rank(b) - rank(a) || (b.usedBytes ?? -1) - (a.usedBytes ?? -1)) > 0 ? b : a;

const UNKNOWN: DeviceUsage = { usedBytes: null, source: null };

export function usageIn(
  state: HostState,
  { id, holdings }: Pick<LeaseEntry, 'id' | 'holdings'>,
  count?: Count,
): LeaseUsage {
  const shown = holdings.map(({ memoryId }): DeviceUsage => {
    const share = shareOf(state, id, memoryId);
    return share?.source ? { usedBytes: share.usedBytes, source: share.source } : { ...UNKNOWN };
  });
  const indexOf = (position: number) =>
    state.devices.find((each) => each.id === holdings[position]?.deviceId)?.card.index;
  const devices = count
    ? usageByCount(
        shown.map((usage, position) => ({ ...usage, index: indexOf(position) })),
        count,
      )
    : shown;
  return { ...devices.reduce(higher, UNKNOWN), devices };
}

/**
 * The largest rise since the grant, on any of the lease's devices, in memory that belongs to no lease and no listed
 * process.
 */
const floorRise = (levels: CardLevel[], { accounts }: HostState) =>
  Math.max(0, ...levels.map(({ memoryId, floorBytes }) => (accounts.get(memoryId)?.floorBytes ?? 0) - floorBytes));

export class UsageRecord {
  peak = UNKNOWN;
  outgrown = false;
  readonly #enforce: boolean;
  readonly #levels: CardLevel[];
  readonly #said = new Set<string>();
  #estimatedSinceMs: number | undefined;
  #aboveCountSinceMs: number | undefined;

  constructor(enforce: boolean, levels: CardLevel[]) {
    this.#levels = levels;
    this.#enforce = enforce;
  }

  /** Records one reading. Returns any warnings that are due, each of which comes only once for a lease. */
  note(state: HostState, lease: LeaseEntry, isOurs: (listed: ListedProcess) => boolean, count?: Count): Warning[] {
    const usage = usageIn(state, lease, count);
    // `vram: 'auto'` learns from the peak, so an estimate counts only if none of it can be another lease's memory.
    const isAlone = lease.holdings.every(({ memoryId }) => shareOf(state, lease.id, memoryId)?.isAlone);
    if (isAlone || usage.source !== 'estimate') this.peak = higher(this.peak, usage);
    const warnings = [
      count && this.#checkCount(lease, count, state),
      this.#checkSize(usage, lease, count, state),
      offCardWarning(state, lease, isOurs),
    ];
    return warnings.flatMap((warning) => (warning && this.isFirst(warning.code) ? warning : []));
  }

  /**
   * Takes the peak from the count of allocations, which unlike sampling misses no spike. `largestSize` is the largest
   * size that the lease has had.
   */
  notePeak(count: Count | undefined, largestSize: number): void {
    const peakBytes = largestIn(count, 'peakBytes');
    const isUncounted = count && this.peak.source === 'process' && exceedsCount(this.peak.usedBytes, count);
    if (peakBytes > 0 && !isUncounted) this.peak = { usedBytes: peakBytes, source: 'exact' };
    this.outgrown ||= peakBytes > largestSize;
  }

  isFirst(code: string): boolean {
    return !this.#said.has(code) && Boolean(this.#said.add(code));
  }

  #checkCount(lease: LeaseEntry, count: Count, state: HostState): Warning | undefined {
    if (count.limitBytes === null) return undefined;
    const { usedBytes, source } = usageIn(state, lease);
    const counted = `more than was counted (${formatBytes(largestIn(count, 'usedBytes'))})`;
    if (source === 'process' && exceedsCount(usedBytes, count)) {
      const causes =
        "A static or setuid program, a process without the lease's environment or a new driver can do that";
      const sequel = this.#enforce
        ? ''
        : `. Add ${setting('--enforce', 'enforce')} to end the job if it then outgrows its size`;
      const message = `the driver shows the job holding ${formatBytes(usedBytes)}, ${counted}, so its limit does not hold all of it. ${causes}${sequel}.`;
      return { code: 'LIMIT_BYPASSED', message };
    }

    const grownBytes = (usedBytes ?? 0) + floorRise(this.#levels, state);
    const { clockMs } = state.now;
    this.#aboveCountSinceMs = exceedsCount(grownBytes, count) ? (this.#aboveCountSinceMs ?? clockMs) : undefined;
    if (clockMs - (this.#aboveCountSinceMs ?? clockMs) < LISTING_LAG_MS) return undefined;
    const message =
      `the card has grown by ${formatBytes(grownBytes)} or more since the job began, ${counted}, and the driver lists no ` +
      "process with the rest. Unless that is someone else's, the job is getting past its limit, as CUDA's managed memory does.";
    return { code: 'LIMIT_UNCERTAIN', message };
  }

  #checkSize(
    { usedBytes, source }: DeviceUsage,
    lease: LeaseEntry,
    count: Count | undefined,
    { now }: HostState,
  ): Warning | undefined {
    const { reservation, attached } = lease;
    const sizeBytes = askedSize(lease);
    const enforces = this.#enforce && attached.length > 0;
    this.#estimatedSinceMs = source === 'estimate' ? (this.#estimatedSinceMs ?? now.clockMs) : undefined;
    if (this.#estimatedSinceMs !== undefined) {
      if (!enforces || now.clockMs - this.#estimatedSinceMs < LISTING_LAG_MS) return undefined;
      return {
        code: 'CANNOT_ENFORCE',
        message: `the driver does not tie memory to this job, so ${setting('--enforce', 'enforce')} cannot act`,
      };
    }
    if (reservation.kind !== 'sized' || sizeBytes === 0 || (usedBytes ?? 0) <= sizeBytes) return undefined;
    this.outgrown = true;
    const excess = `the job outgrew its reservation: it uses ${formatBytes(usedBytes ?? 0)}, and reserved ${formatBytes(sizeBytes)}`;
    const isGuarded = count?.guard && !exceedsCount(usedBytes, count);
    const risk = isGuarded ? 'It gets more only while no other job has reserved it' : 'Other jobs may run out';
    const sequel = enforces
      ? `Ending it (${setting('--enforce', 'enforce')}).`
      : `${risk}; raise its size (${setting('--vram', 'vram')}).`;
    return { code: 'LEASE_OUTGROWN', message: `${excess}. ${sequel}` };
  }
}

function offCardWarning(
  state: HostState,
  { holdings }: LeaseEntry,
  isOurs: (listed: ListedProcess) => boolean,
): Warning | undefined {
  const unleased = state.devices.find(
    ({ memoryId }) =>
      !holdings.some((holding) => holding.memoryId === memoryId) &&
      state.accounts
        .get(memoryId)
        ?.view.processes.some((listed) => (listed.usedBytes ?? 0) > NOISE_BYTES && isOurs(listed)),
  );
  if (!unleased) return undefined;
  const message =
    `the job has memory on ${unleased.label}, which it has not leased, so jobs there may run out. It ignores or replaces ` +
    'CUDA_VISIBLE_DEVICES, as Vulkan programs do. Point it at its card in its own way, or lease all the cards that it uses.';
  return { code: 'JOB_OFF_ITS_CARD', message };
}
