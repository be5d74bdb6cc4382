// How far leases may rely on Windows' counters, which are known to overstate at times. Admission uses their figures only
// where the card's own total bears them out. Nothing that judges a job, such as --enforce, ever does. Pure.
import { MiB } from '../text/quantities';
import type { Device, GpuProcess } from './types';

/**
 * How far the counters' sum may be from the card's total. One process can be overstated by about this much unnoticed,
 * which is well within the margin of at least 1 GiB that leases keep on Windows.
 */
const TOLERANCE_BYTES = 256 * MiB;

export const isFromCounter = ({ source }: GpuProcess): boolean => source === 'windows-counter';

/** Whether the counters of all processes add up to what the driver says is in use on the card. */
export function bearsOutCounters({ counterTotalBytes, memory }: Device): boolean {
  if (counterTotalBytes === undefined || !memory) return false;
  return Math.abs(counterTotalBytes - memory.usedBytes) <= TOLERANCE_BYTES;
}

/** A process as the driver itself lists it. */
export const withoutCounter = (listed: GpuProcess): GpuProcess =>
  isFromCounter(listed) ? { pid: listed.pid, name: listed.name, usedBytes: null } : listed;

/** A device's processes, with only those sizes that admission may go by. */
export function admissibleProcesses(device: Device): GpuProcess[] {
  const processes = device.processes ?? [];
  return bearsOutCounters(device) ? processes : processes.map(withoutCounter);
}
