import type { Device } from '../../probe/types';

interface Restriction {
  /** To follow the device's name. */
  text: string;
  remedy: string | null;
  takesJobs: boolean;
}

/** What keeps jobs off a device, other than its memory; null if nothing does. */
export function restrictionOf({ needsReset, computeMode }: Device): Restriction | null {
  if (needsReset) {
    const remedy = 'End its processes, then reset the card (nvidia-smi -r) or reboot.';
    return { text: 'needs a reset, and takes no job', remedy, takesJobs: false };
  }
  if (computeMode === 'prohibited') {
    const remedy = 'An administrator can change that with `nvidia-smi -c DEFAULT`.';
    return { text: 'takes no job: its compute mode is Prohibited', remedy, takesJobs: false };
  }
  if (computeMode !== 'exclusive-process') return null;
  return { text: 'takes one process at a time: its compute mode is Exclusive_Process', remedy: null, takesJobs: true };
}
