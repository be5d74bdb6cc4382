// A job's usage over time, against its reservation. Pure.
import type { Warning } from '../../errors';
import { formatBytes } from '../../text/quantities';
import { type HostState, shareOf } from '../decide/state';
import { type LeaseEntry, NOISE_BYTES } from '../model/entries';
import type { DeviceUsage, LeaseUsage } from '../types';
import type { ListedProcess } from '../usage/listed-processes';

/** A new process shows in the card's total a moment before the driver lists it. */
const LISTING_LAG_MS = 500;

const rank = ({ source, usedBytes }: DeviceUsage) => (!usedBytes ? 0 : source === 'estimate' ? 1 : 2);

/** A measurement, however small, outranks any estimate. */
const higher = (a: DeviceUsage, b: DeviceUsage) =>
  (rank(b) - rank(a) || (b.usedBytes ?? -1) - (a.usedBytes ?? -1)) > 0 ? b : a;

const UNKNOWN: DeviceUsage = { usedBytes: null, source: null };

export function usageIn(state: HostState, { id, holdings }: Pick<LeaseEntry, 'id' | 'holdings'>): LeaseUsage {
  const devices = holdings.map(({ memoryId }) => {
    const share = shareOf(state, id, memoryId);
    return share?.source ? { usedBytes: share.usedBytes, source: share.source } : { ...UNKNOWN };
  });
  return { ...devices.reduce(higher, UNKNOWN), devices };
}

export class UsageRecord {
  peak = UNKNOWN;
  outgrown = false;
  readonly #enforce: boolean;
  readonly #said = new Set<string>();
  #estimatedSinceMs: number | undefined;

  constructor(enforce: boolean) {
    this.#enforce = enforce;
  }

  /** Takes in a reading. Returns the warnings that it calls for, each once in a lease's life. */
  note(state: HostState, lease: LeaseEntry, isOurs: (listed: ListedProcess) => boolean): Warning[] {
    const usage = usageIn(state, lease);
    this.peak = higher(this.peak, usage);
    const warnings = [this.#checkSize(usage, lease, state), strayWarning(state, lease, isOurs)];
    return warnings.flatMap((warning) => (warning && this.isFirst(warning.code) ? warning : []));
  }

  isFirst(code: string): boolean {
    return !this.#said.has(code) && Boolean(this.#said.add(code));
  }

  #checkSize(
    { usedBytes, source }: DeviceUsage,
    { reservation, attached }: LeaseEntry,
    { now }: HostState,
  ): Warning | undefined {
    const enforces = this.#enforce && attached.length > 0;
    this.#estimatedSinceMs = source === 'estimate' ? (this.#estimatedSinceMs ?? now.clockMs) : undefined;
    if (this.#estimatedSinceMs !== undefined) {
      if (!enforces || now.clockMs - this.#estimatedSinceMs < LISTING_LAG_MS) return undefined;
      return { code: 'CANNOT_ENFORCE', message: 'the driver does not tie memory to this job, so --enforce cannot act' };
    }
    if (reservation.kind !== 'sized' || reservation.bytes === 0 || (usedBytes ?? 0) <= reservation.bytes)
      return undefined;
    this.outgrown = true;
    const excess = `the job outgrew its reservation: it uses ${formatBytes(usedBytes ?? 0)}, and reserved ${formatBytes(reservation.bytes)}`;
    const sequel = enforces ? 'Ending it (--enforce).' : 'Other jobs may run out; raise --vram.';
    return { code: 'LEASE_OUTGROWN', message: `${excess}. ${sequel}` };
  }
}

function strayWarning(
  state: HostState,
  { holdings }: LeaseEntry,
  isOurs: (listed: ListedProcess) => boolean,
): Warning | undefined {
  const stray = state.devices.find(
    ({ memoryId }) =>
      !holdings.some((holding) => holding.memoryId === memoryId) &&
      state.accounts
        .get(memoryId)
        ?.usage.processes.some((listed) => (listed.usedBytes ?? 0) > NOISE_BYTES && isOurs(listed)),
  );
  if (!stray) return undefined;
  const message =
    `the job has memory on ${stray.label}, which it has not leased, so jobs there may run out. It ignores or replaces ` +
    'CUDA_VISIBLE_DEVICES, as Vulkan programs do. Point it at its card in its own way, or lease all the cards that it uses.';
  return { code: 'JOB_OFF_ITS_CARD', message };
}
