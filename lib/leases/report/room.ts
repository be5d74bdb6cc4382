// How much memory a request from this process could get on each device.
import type { Device, Snapshot } from '../../probe/types';
import { type Availability, availabilityWithin, workerLimit } from '../decide/availability';
import { takesNoOtherProcess } from '../decide/obstacles';
import type { HostState } from '../decide/state';
import { type LeasableDevice, outOfService } from '../model/devices';
import { isOtherVersion, sum } from '../model/entries';
import { reservedBytes } from '../model/reservation';
import { inheritedLeases } from '../queue/claims';

export interface Room {
  device: Device;
  /** `GPU 0`, or `GPU 0 slice 1`. */
  label: string;
  leases: number;
  /** What the device's leases have reserved and not allocated yet. */
  heldBackBytes: number;
  /** What the device's leases have allocated. */
  leasedBytes: number;
  /** Free memory, less `heldBackBytes` and the margin. It is 0 if the device accepts no further job. */
  availableBytes: number | null;
  /** The card's size, or the outer lease's size if this process runs under a lease. */
  totalBytes: number | null;
}

export interface Rooms {
  snapshot: Snapshot;
  rooms: Room[];
}

export function roomsIn(state: HostState, wanted: LeasableDevice[], marginOf = (_: Availability) => 0): Rooms {
  const parent = state.nesting.parentOf(inheritedLeases());
  const offers = availabilityWithin(parent, state);
  const rooms = wanted.flatMap(({ id }) => {
    const offer = offers.get(id);
    if (!offer) return [];
    const { device: leasable, memory, holders } = offer;
    const { device, label } = leasable;
    const closed =
      holders.length >= workerLimit(holders) ||
      holders.some(isOtherVersion) ||
      outOfService(leasable) !== null ||
      takesNoOtherProcess(offer, { ...state.observer, takenBy: 'acquire' }, parent);
    return {
      device,
      label,
      leases: holders.length,
      heldBackBytes: parent ? 0 : (memory?.account.heldBackBytes ?? 0),
      leasedBytes: sum([...(memory?.account.shares.values() ?? [])], (share) => (share.isNested ? 0 : share.usedBytes)),
      availableBytes: memory && (closed ? 0 : Math.max(0, memory.availableBytes - marginOf(offer))),
      totalBytes: (parent && reservedBytes(parent.reservation)) || (device.memory?.totalBytes ?? null),
    };
  });
  return { snapshot: state.snapshot, rooms };
}
