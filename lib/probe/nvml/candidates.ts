import { existsSync } from 'node:fs';
import { join } from 'node:path';

const LIBRARY = 'libnvidia-ml.so.1';

/** Where NVML may be, best first. */
export function nvmlCandidates(): string[] {
  if (process.platform === 'win32') return inWindowsDriver('nvml.dll');
  const triple = process.arch === 'arm64' ? 'aarch64-linux-gnu' : 'x86_64-linux-gnu';
  const present = (...folders: string[]) => folders.map((folder) => join(folder, LIBRARY)).filter(existsSync);
  return [
    // Under WSL2 a distribution's own copy loads, and then finds no driver.
    ...present('/usr/lib/wsl/lib'),
    LIBRARY,
    ...present('/run/opengl-driver/lib', `/usr/lib/${triple}/nvidia/current`, '/usr/local/nvidia/lib64'),
    // The bare name leads here too, unless LD_LIBRARY_PATH puts the CUDA toolkit's stub first.
    ...present(`/usr/lib/${triple}`, '/usr/lib64', '/usr/lib'),
  ];
}

const inSystemFolder = (file: string) => join(process.env.SystemRoot ?? 'C:\\Windows', 'System32', file);

/** Absolute paths only: Windows would look for a bare name in the working folder. */
export function inWindowsDriver(file: string): string[] {
  const { ProgramW6432 = 'C:\\Program Files' } = process.env;
  return [inSystemFolder(file), join(ProgramW6432, 'NVIDIA Corporation', 'NVSMI', file)];
}

/**
 * The libraries that have Windows' counters and its list of adapters, or empty names. Simulated cards have no counters,
 * unless a test names one stand-in for both libraries.
 */
export function counterLibraries(simulated: boolean): [pdh: string, gdi: string] {
  if (process.platform !== 'win32') return ['', ''];
  const standIn = process.env.VRAMKIT_TEST_COUNTERS ?? '';
  return simulated ? [standIn, standIn] : [inSystemFolder('pdh.dll'), inSystemFolder('gdi32.dll')];
}
