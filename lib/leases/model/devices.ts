import type { Device, Snapshot } from '../../probe/types';

/** A whole card, or one slice of a card that has MIG on. */
export interface LeasableDevice {
  /** The device's name in the ledger, which is the same for every process on the host. */
  id: string;
  /**
   * Names the device's memory. Devices that share memory, such as one MIG instance's compute instances, have the same
   * id.
   */
  memoryId: string;
  /** The name that messages use: `GPU 0`, or `GPU 0 slice 1`. */
  label: string;
  device: Device;
  card: Device;
}

function devicesOfCard(card: Device): LeasableDevice[] {
  const id = card.uuid ?? card.pciBusId ?? `index:${card.index}`;
  const label = `GPU ${card.index}`;
  if (!card.migEnabled && !card.migDevices?.length) return [{ id, memoryId: id, label, device: card, card }];
  // CUDA can select a slice only by its UUID, so a slice without a UUID cannot be leased.
  return card.migDevices.flatMap((device) => {
    if (device.uuid === null) return [];
    const memoryId = device.gpuInstanceId == null ? device.uuid : `${id}/${device.gpuInstanceId}`;
    return { id: device.uuid, memoryId, label: `${label} slice ${device.index}`, device, card };
  });
}

/** The cards that CUDA can use. This leaves out the NPU that the driver also lists on Windows on Arm. */
export function cudaCards(snapshot: Snapshot): Device[] {
  return snapshot.devices.filter(({ uuid }) => !uuid?.startsWith('DLA-'));
}

export function leasableDevices(snapshot: Snapshot): LeasableDevice[] {
  return cudaCards(snapshot).flatMap(devicesOfCard);
}

export const isSlice = ({ device, card }: LeasableDevice) => device !== card;

/** Why the driver would refuse every job on the device, or null if the device is usable. */
export function outOfService({ card }: LeasableDevice): 'needs-reset' | 'prohibited' | null {
  if (card.needsReset) return 'needs-reset';
  return card.computeMode === 'prohibited' ? 'prohibited' : null;
}

/**
 * Whether the card admits only one process. If that process is an MPS server, any number of jobs can work through it.
 */
export function takesOneProcess({ card }: LeasableDevice): boolean {
  const hasMps = () => card.processes?.some(({ name }) => name?.includes('nvidia-cuda-mps')) ?? false;
  return card.computeMode === 'exclusive-process' && !hasMps();
}
