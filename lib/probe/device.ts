// The rules that give a device the same meaning whichever source read it.
import type { Warning } from '../errors';
import { hostMemory } from './host-memory';
import type { Device, GpuProcess, Telemetry } from './types';

const SHARES_HOST_RAM = /\b(GB10|Jetson|Tegra|Orin|Thor|Xavier|nvgpu)\b/i;

export function unknownDevice(index: number): Device {
  return {
    index,
    uuid: null,
    name: null,
    pciBusId: null,
    computeCapability: null,
    memory: null,
    unifiedMemory: false,
    computeMode: null,
    needsReset: null,
    processes: null,
    migDevices: [],
  };
}

/** A slice, with what it has in common with its card. */
export function sliceOf(card: Device, index: number): Device {
  const { pciBusId, computeCapability, computeMode, needsReset } = card;
  return { ...unknownDevice(index), pciBusId, computeCapability, computeMode, needsReset };
}

export function unknownTelemetry(): Telemetry {
  return { utilizationPercent: null, temperatureC: null, powerWatts: null };
}

/** A process that both computes and draws is listed twice, with the same memory: it counts once. */
export function mergeProcesses(listed: GpuProcess[]): GpuProcess[] {
  const byPid = new Map<number, GpuProcess>();
  for (const entry of listed) {
    if ((entry.usedBytes ?? -1) > (byPid.get(entry.pid)?.usedBytes ?? -2)) byPid.set(entry.pid, entry);
  }
  return byPid.size === listed.length ? listed : [...byPid.values()];
}

/** No device has 0 bytes: that is how some drivers say that they have no figure, as on a GB10. */
export const hasNoTotal = ({ memory }: Device) => memory?.totalBytes === 0;

/**
 * Deals with a card whose memory the driver did not give. It gets the host's only if the driver has no such figure and
 * the name says why: a discrete card that merely fails must never be credited with RAM.
 */
export function explainMissingMemory(card: Device, unsupported: boolean, why: string, warnings: Warning[]): void {
  const noFigure = unsupported || hasNoTotal(card);
  card.memory = null;
  if (noFigure && SHARES_HOST_RAM.test(card.name ?? '')) {
    card.unifiedMemory = true;
    card.memory = hostMemory();
  } else if (!card.migEnabled) {
    warnings.push(unreadable(`GPU ${card.index}`, why));
  }
}

export function unreadable(device: string, why: string): Warning {
  return { code: 'DEVICE_UNREADABLE', message: `the memory of ${device} cannot be read: ${why}` };
}
