import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { messageOf } from '../errors';
import type { Probe, Snapshot } from '../probe/types';
import { printable } from '../text/printable';
import { abortable } from './abortable';
import type { Machine } from './order';
import type { Build } from './pins';

export interface MeasuredMachine extends Machine {
  simulated: boolean;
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
  return {
    cudaVersion: cudaVersion ?? 0,
    computeCapabilities: devices.map(({ computeCapability }) => Number(computeCapability) || null),
    probeError,
    vulkanLoader: hasVulkanLoader(),
    simulated,
    // One run with the cards hidden must not condemn a build for the runs that see them.
    driver: JSON.stringify({ driverVersion, cudaVersion, simulated, visible: process.env.CUDA_VISIBLE_DEVICES }),
  };
}
