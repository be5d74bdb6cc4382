// What there is to be had on this host now, for those who only look.
import { emitWarning, type Warning } from '../errors';
import { defaultProbe } from '../probe/index';
import type { Device, Probe, Snapshot } from '../probe/types';
import { sum } from './accounting';
import { Ledger } from './ledger/index';
import { placesWithin, workerLimit } from './places';
import { visibleUnits } from './selection';
import { defaultSettleMs, type Survey, takeSurvey } from './survey';
import type { Unit } from './units';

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
  /** The card's size; under a lease, that lease's. */
  totalBytes: number | null;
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
  return takeSurvey(ledger, probe, defaultSettleMs(), { telemetry });
}

export interface Rooms {
  snapshot: Snapshot;
  rooms: Room[];
}

/** The room on each device that `CUDA_VISIBLE_DEVICES` leaves. */
export async function measureRoom(
  options: { probe?: Probe; onWarning?: (warning: Warning) => void } = {},
): Promise<Rooms> {
  const reading = await surveyHost(options.probe, options.onWarning ?? emitWarning);
  return roomsIn(reading, visibleUnits(reading.snapshot));
}

/** The room that a request from this process would find on each of `wanted`. */
export function roomsIn({ snapshot, entries, units, accounts }: Survey, wanted: Unit[]): Rooms {
  const parent = entries.leases.find(({ id }) => id === process.env.VRAMKIT_LEASE) ?? null;
  const places = placesWithin(parent, units, accounts, entries.leases);
  const rooms = wanted.flatMap(({ key }) => {
    const place = places.get(key);
    if (!place) return [];
    const { unit, memory, holders } = place;
    const { device, label, bank } = unit;
    const account = accounts.get(bank);
    const closed = holders.length >= workerLimit(holders);
    return {
      device,
      label,
      leases: holders.length,
      heldBackBytes: parent ? 0 : (account?.heldBackBytes ?? 0),
      leasedBytes: sum(account?.shares ?? [], (share) => share.usedBytes),
      availableBytes: memory && (closed ? 0 : Math.max(0, memory.availableBytes)),
      totalBytes: parent?.vramBytes || (device.memory?.totalBytes ?? null),
    };
  });
  return { snapshot, rooms };
}
