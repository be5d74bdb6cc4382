// From the addon's JSON (native/session.cc) to a snapshot.
import type { Warning } from '../../errors';
import { explainMissingMemory, mergeProcesses } from '../device';
import { explainStatus, INSTALL_DRIVER, NOT_SUPPORTED } from '../driver-status';
import type { Answer, Failure, Wanted } from '../source';
import type { Device, DeviceMemory, GpuProcess } from '../types';

type RawFailure = { path: string } & ({ loadError: string } | { stub: string } | { status: number });

interface RawDevice {
  index: number;
  uuid: string | null;
  name: string | null;
  pciBusId?: string | null;
  computeCapability?: string | null;
  gpuInstanceId?: number | null;
  processes?: GpuProcess[] | null;
  memory?: DeviceMemory;
  /** Why there is no `memory`. */
  status?: number;
  slices?: RawDevice[];
  utilizationPercent?: number;
  temperatureC?: number | null;
  powerMilliwatts?: number | null;
}

interface RawReading {
  failures: RawFailure[];
  library: string | null;
  simulated: boolean;
  driverVersion: string | null;
  cudaVersion: number | null;
  /** Absent when no library started. */
  devices?: RawDevice[];
}

export function toAnswer(json: string, wanted: Wanted): Answer {
  const raw: RawReading = JSON.parse(json);
  const failures = raw.failures.map(toFailure);
  if (!raw.devices) return { failures };
  const warnings: Warning[] = [];
  const devices = raw.devices.map((card) => toCard(card, wanted, warnings));
  const { simulated, driverVersion, cudaVersion } = raw;
  const snapshot = { source: 'nvml' as const, simulated, driverVersion, cudaVersion, devices, warnings };
  return { failures, found: { path: raw.library ?? 'NVML', snapshot } };
}

function toFailure(raw: RawFailure): Failure {
  const { path } = raw;
  if ('status' in raw) return { path, missing: false, ...explainStatus(raw.status) };
  if ('stub' in raw) {
    const remedy = 'Take the stubs folder out of LD_LIBRARY_PATH.';
    return { path, missing: false, cause: `it is the CUDA toolkit's stub (${raw.stub})`, remedy };
  }
  const cause = raw.loadError.replace(`${path}: `, '');
  const missing = /^cannot open shared object file: No such file|error 126$/.test(cause);
  return { path, missing, cause: missing ? 'not found' : cause, remedy: INSTALL_DRIVER };
}

function toDevice(raw: RawDevice, card: RawDevice): Device {
  return {
    index: raw.index,
    uuid: raw.uuid,
    name: raw.name,
    pciBusId: card.pciBusId ?? null,
    computeCapability: card.computeCapability ?? null,
    memory: raw.memory ?? null,
    unifiedMemory: false,
    processes: raw.processes ? mergeProcesses(raw.processes) : null,
    migDevices: [],
  };
}

function toCard(raw: RawDevice, wanted: Wanted, warnings: Warning[]): Device {
  const card = toDevice(raw, raw);
  if (raw.slices) {
    card.migEnabled = true;
    card.migDevices = raw.slices.map((slice) => ({
      ...toDevice(slice, raw),
      gpuInstanceId: slice.gpuInstanceId ?? null,
    }));
  }
  if (wanted.telemetry) {
    const { utilizationPercent = null, temperatureC = null, powerMilliwatts = null } = raw;
    const powerWatts = powerMilliwatts === null ? null : powerMilliwatts / 1000;
    card.telemetry = { utilizationPercent, temperatureC, powerWatts };
  }
  if (raw.status !== undefined) {
    const { cause, remedy } = explainStatus(raw.status);
    explainMissingMemory(card, raw.status === NOT_SUPPORTED, `${cause}. ${remedy}`, warnings);
  }
  return card;
}
