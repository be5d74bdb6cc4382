import { leasableDevices } from '../../leases/index';
import { findByUuid } from '../../probe/device-names';
import type { Snapshot } from '../../probe/types';

/** The ids of the devices that an entry's `devices` names, by index or by UUID. With no names, those of all. */
export function deviceIds(snapshot: Snapshot, names: string[] | undefined): string[] {
  return leasableDevices(snapshot)
    .filter(
      ({ card, device }) => names?.some((name) => name === `${card.index}` || findByUuid([card, device], name)) ?? true,
    )
    .map(({ id }) => id);
}
