import type { Device, Snapshot } from '../../probe/types';

/** A whole card, or one slice of a card that has MIG on. */
export interface LeasableDevice {
  /** Its name in the ledger, the same for every process on the host. */
  id: string;
  /** Equal for devices that share their memory, as the compute instances of one MIG GPU instance do. */
  memoryId: string;
  /** `GPU 0`, or `GPU 0 slice 1`. */
  label: string;
  device: Device;
  card: Device;
}

function devicesOfCard(card: Device): LeasableDevice[] {
  const id = card.uuid ?? card.pciBusId ?? `index:${card.index}`;
  const label = `GPU ${card.index}`;
  if (!card.migEnabled && !card.migDevices?.length) return [{ id, memoryId: id, label, device: card, card }];
  // CUDA can be pointed at a slice only by its UUID.
  return card.migDevices.flatMap((device) => {
    if (device.uuid === null) return [];
    const memoryId = device.gpuInstanceId == null ? device.uuid : `${id}/${device.gpuInstanceId}`;
    return { id: device.uuid, memoryId, label: `${label} slice ${device.index}`, device, card };
  });
}

/** The cards that CUDA can use. Windows on Arm also lists an NPU. */
export function cudaCards(snapshot: Snapshot): Device[] {
  return snapshot.devices.filter(({ uuid }) => !uuid?.startsWith('DLA-'));
}

export function leasableDevices(snapshot: Snapshot): LeasableDevice[] {
  return cudaCards(snapshot).flatMap(devicesOfCard);
}

export const isSlice = ({ device, card }: LeasableDevice) => device !== card;

/** Why the driver would let no job on the device, if so. */
export function outOfService({ card }: LeasableDevice): 'needs-reset' | 'prohibited' | null {
  if (card.needsReset) return 'needs-reset';
  return card.computeMode === 'prohibited' ? 'prohibited' : null;
}

/** With an MPS server as that one process, any number of jobs can work through it. */
export function takesOneProcess({ card }: LeasableDevice): boolean {
  const hasMps = () => card.processes?.some(({ name }) => name?.includes('nvidia-cuda-mps')) ?? false;
  return card.computeMode === 'exclusive-process' && !hasMps();
}
