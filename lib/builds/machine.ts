import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { abortable } from '../abortable';
import { messageOf, type Warning } from '../errors';
import { readVisibleDevices } from '../probe/device-names';
import type { Device, Probe, Snapshot } from '../probe/types';
import { printable } from '../text/printable';
import type { Machine } from './order';
import type { Build } from './pins';

export interface MeasuredMachine extends Machine {
  simulated: boolean;
  warnings: Warning[];
  /** Changes when an accelerated build that failed deserves another try. */
  driver: string;
}

function hasVulkanLoader(): boolean {
  const { SystemRoot = 'C:\\Windows', LD_LIBRARY_PATH = '' } = process.env;
  if (process.platform === 'win32') return existsSync(join(SystemRoot, 'System32', 'vulkan-1.dll'));
  const file = process.platform === 'darwin' ? 'libvulkan.1.dylib' : 'libvulkan.so.1';
  const triple = `${process.arch === 'arm64' ? 'aarch64' : 'x86_64'}-linux-gnu`;
  const usual = [`/usr/lib/${triple}`, '/usr/lib64', '/usr/lib', '/usr/local/lib', '/opt/homebrew/lib'];
  return [...LD_LIBRARY_PATH.split(delimiter), ...usual].some((folder) => folder && existsSync(join(folder, file)));
}

/** The cards that `CUDA_VISIBLE_DEVICES` leaves to llama.cpp. A MIG slice stands for its card. */
function visibleCards(devices: Device[]): { cards: Device[]; warnings: Warning[] } {
  const { CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER } = process.env;
  // A caller's own probe may give nothing but each card's compute capability.
  const all = devices.map((card, place) => ({
    ...card,
    index: card.index ?? place,
    migDevices: card.migDevices ?? [],
  }));
  const withSlices = all.flatMap((card) => [card, ...card.migDevices]);
  const { devices: named, byIndex } = readVisibleDevices<Device>(CUDA_VISIBLE_DEVICES, all, withSlices);
  const cards = all.filter((card) => [card, ...card.migDevices].some((device) => named.includes(device)));
  const unlike = new Set(all.map(({ computeCapability }) => computeCapability)).size > 1;
  if (!byIndex || !unlike || cards.length === all.length || CUDA_DEVICE_ORDER === 'PCI_BUS_ID') {
    return { cards, warnings: [] };
  }
  const message =
    "CUDA_VISIBLE_DEVICES holds indices, and the build is chosen by nvidia-smi's numbering. CUDA puts the fastest card " +
    'first, so it may use another. List UUIDs, or set CUDA_DEVICE_ORDER=PCI_BUS_ID.';
  return { cards, warnings: [{ code: 'AMBIGUOUS_INDICES', message }] };
}

/** Measures as much as these builds depend on: for CPU builds alone, the GPU is left asleep. */
export async function measureMachine(
  builds: readonly Build[],
  { probe, signal }: { probe?: Probe; signal?: AbortSignal },
): Promise<MeasuredMachine> {
  let snapshot: Partial<Snapshot> = {};
  let probeError: string | null = null;
  if (builds.some(({ accelerator }) => accelerator === 'cuda' || accelerator === 'vulkan')) {
    try {
      const source = probe ?? (await import('../probe')).defaultProbe();
      snapshot = await abortable(source.snapshot({ processes: false, signal }), signal);
    } catch (error) {
      signal?.throwIfAborted();
      probeError = printable(messageOf(error));
    }
  }
  const { cudaVersion, driverVersion, devices = [], simulated = false } = snapshot;
  const { cards, warnings } = visibleCards(devices);
  return {
    cudaVersion: cudaVersion ?? 0,
    computeCapabilities: cards.map(({ computeCapability }) => Number(computeCapability) || null),
    cardsHidden: cards.length < devices.length,
    probeError,
    vulkanLoader: hasVulkanLoader(),
    simulated,
    warnings,
    // One run with the cards hidden must not condemn a build for the runs that see them.
    driver: JSON.stringify({ driverVersion, cudaVersion, simulated, visible: process.env.CUDA_VISIBLE_DEVICES }),
  };
}
