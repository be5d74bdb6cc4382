import { leasableDevices, namedDevices } from '../../leases/index';
import type { Snapshot } from '../../probe/types';

/** The ids of the devices that an entry's `devices` names, by index or by UUID. With no names, those of all. */
export function deviceIds(snapshot: Snapshot, names: string[] | undefined): string[] {
  const all = leasableDevices(snapshot);
  return (names ? namedDevices(snapshot, all, names) : all).map(({ id }) => id);
}
