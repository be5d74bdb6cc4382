// What can be leased: a whole card, or one slice of a card that has MIG on.
import type { Device, Snapshot } from '../probe/types';

export interface Unit {
  /** Its name in the ledger, the same for every process on the host. */
  key: string;
  /** Units with the same bank share their memory, as the compute instances of one MIG GPU instance do. */
  bank: string;
  /** `GPU 0`, or `GPU 0 slice 1`. */
  label: string;
  device: Device;
  card: Device;
}

function unitsOfCard(card: Device): Unit[] {
  const key = card.uuid ?? card.pciBusId ?? `index:${card.index}`;
  const label = `GPU ${card.index}`;
  if (!card.migEnabled && !card.migDevices?.length) return [{ key, bank: key, label, device: card, card }];
  // CUDA can be pointed at a slice only by its UUID.
  return card.migDevices.flatMap((device) => {
    if (device.uuid === null) return [];
    const bank = device.gpuInstanceId == null ? device.uuid : `${key}/${device.gpuInstanceId}`;
    return { key: device.uuid, bank, label: `${label} slice ${device.index}`, device, card };
  });
}

/** The cards that CUDA can use. Windows on Arm also lists an NPU. */
export function cudaCards(snapshot: Snapshot): Device[] {
  return snapshot.devices.filter(({ uuid }) => !uuid?.startsWith('DLA-'));
}

export function unitsOf(snapshot: Snapshot): Unit[] {
  return cudaCards(snapshot).flatMap(unitsOfCard);
}

export const isSlice = (unit: Unit) => unit.device !== unit.card;
