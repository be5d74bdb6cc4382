// What there is to be had on this host now, for those who only look.
import { emitWarning, type Warning } from '../errors';
import { defaultProbe } from '../probe/index';
import type { Device, Probe, Snapshot } from '../probe/types';
import { sum } from './accounting';
import { Ledger } from './ledger/index';
import { visibleUnits } from './selection';
import { defaultSettleMs, type Survey, survey } from './survey';

export interface Room {
  device: Device;
  /** `GPU 0`, or `GPU 0 slice 1`. */
  label: string;
  leases: number;
  /** Reserved and not allocated yet. */
  heldBackBytes: number;
  /** What its leases have allocated. */
  leasedBytes: number;
  /** Free, less what is held back. 0 where its leases admit no other beside them. */
  availableBytes: number | null;
}

/** Reads the host's ledger and its cards. As for a pool, a given `probe` means this process's leases alone. */
export async function surveyHost(
  given: Probe | undefined,
  warn: (warning: Warning) => void,
  telemetry = false,
): Promise<Survey> {
  const probe = given ?? defaultProbe();
  const simulated = Boolean(process.env.VRAMKIT_SIMULATE);
  const ledger = new Ledger({
    scope: given ? 'process' : 'auto',
    simulated,
    probe,
    poolId: 'onlooker',
    warn,
    readOnly: true,
  });
  const entries = ledger.read();
  ledger.rest();
  return survey(entries, await probe.snapshot({ fresh: true, telemetry }), defaultSettleMs());
}

/** The room on each device that `CUDA_VISIBLE_DEVICES` leaves. */
export async function measureRoom(
  options: { probe?: Probe; onWarning?: (warning: Warning) => void } = {},
): Promise<{ snapshot: Snapshot; rooms: Room[] }> {
  const { snapshot, entries, accounts } = await surveyHost(options.probe, options.onWarning ?? emitWarning);
  const rooms = visibleUnits(snapshot).map(({ device, label, key, bank }) => {
    const account = accounts.get(bank);
    const holders = (account?.shares ?? []).filter(({ holding }) => holding.device === key);
    const closed = holders.some(({ lease }) => holders.length >= (lease.workersPerDevice ?? Infinity));
    const availableBytes = account ? Math.max(0, account.freeBytes - account.heldBackBytes) : null;
    return {
      device,
      label,
      leases: entries.leases.filter(({ holdings }) => holdings.some((holding) => holding.device === key)).length,
      heldBackBytes: account?.heldBackBytes ?? 0,
      leasedBytes: sum(account?.shares ?? [], (share) => share.usedBytes),
      availableBytes: closed ? 0 : availableBytes,
    };
  });
  return { snapshot, rooms };
}
