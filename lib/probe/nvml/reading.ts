// From the addon's reading to a snapshot. The order is that of native/driver.cc and native/session.cc.
import type { Warning } from '../../errors';
import {
  explainMissingMemory,
  hasNoTotal,
  mergeProcesses,
  sliceOf,
  unknownDevice,
  unknownTelemetry,
  unreadable,
} from '../device';
import { noteComputeInstance } from '../device-names';
import { explainStatus, INSTALL_DRIVER, NOT_SUPPORTED } from '../driver-status';
import type { Answer, Failure, Wanted } from '../source';
import type { Device, DeviceMemory, GpuProcess, Telemetry } from '../types';
import { addCounters, readCounters } from './counters';
import type { Cursor } from './cursor';

/** By NVML's number. 1 is a mode of old drivers that allowed one thread, and so one process. */
const COMPUTE_MODES = ['default', 'exclusive-process', 'prohibited', 'exclusive-process'] as const;

export function toAnswer(next: Cursor, wanted: Wanted): Answer {
  const failures: Failure[] = [];
  while (next.flag()) failures.push(readFailure(next));
  if (!next.flag()) return { failures };

  const path = next.text() ?? 'NVML';
  const simulated = next.flag();
  const counters = readCounters(next);
  const driverVersion = next.text();
  const cudaVersion = next.figure();
  const devices: Device[] = [];
  const warnings: Warning[] = [];
  while (next.flag()) devices.push(readCard(next, devices.length, wanted, warnings));
  if (counters) addCounters(devices, counters);
  const snapshot = { source: 'nvml' as const, simulated, driverVersion, cudaVersion, devices, warnings };
  return { failures, found: { path, snapshot, counterFailure: counters?.failure } };
}

function readFailure(next: Cursor): Failure {
  const [path, loadError, stub, status] = [next.text() ?? '', next.text(), next.text(), next.number()];
  if (stub) {
    const remedy = 'Take the stubs folder out of LD_LIBRARY_PATH.';
    return { path, missing: false, cause: `it is the CUDA toolkit's stub (${stub})`, remedy };
  }
  if (!loadError) return { path, missing: false, ...explainStatus(status) };
  // The words of glibc, of musl and of our Windows loader. With another file's name, it is that one which is missing.
  const cause = loadError.replace(`${path}: `, '');
  const missing = /^(cannot open shared object file: |Error loading shared library )?No such file/.test(cause);
  return { path, missing, cause: missing ? 'not found' : cause, remedy: INSTALL_DRIVER };
}

function readCard(next: Cursor, index: number, wanted: Wanted, warnings: Warning[]): Device {
  const card = unknownDevice(index);
  card.uuid = next.text();
  card.name = next.text();
  card.pciBusId = next.text();
  card.computeCapability = next.text();
  if (next.flag()) readUsage(next, card);
  const status = next.number();
  card.computeMode = COMPUTE_MODES[next.number()] ?? null;
  const needsReset = next.figure();
  card.needsReset = needsReset === null ? null : needsReset === 1;
  if (next.flag()) card.telemetry = readTelemetry(next);
  else if (wanted.telemetry) card.telemetry = unknownTelemetry();
  if (next.flag()) {
    card.migEnabled = true;
    while (next.flag()) card.migDevices.push(readSlice(next, card, warnings));
  }
  if (!card.memory || hasNoTotal(card))
    explainMissingMemory(card, status === NOT_SUPPORTED, whyNoMemory(status), warnings);
  return card;
}

function readSlice(next: Cursor, card: Device, warnings: Warning[]): Device {
  const slice = sliceOf(card, next.number());
  slice.uuid = next.text();
  slice.name = next.text();
  slice.gpuInstanceId = next.figure();
  noteComputeInstance(slice.uuid, next.figure());
  readUsage(next, slice);
  const status = next.number();
  if (!slice.memory) warnings.push(unreadable(`GPU ${card.index} slice ${slice.index}`, whyNoMemory(status)));
  return slice;
}

function readUsage(next: Cursor, device: Device): void {
  if (next.flag()) {
    const listed: GpuProcess[] = [];
    while (next.flag()) listed.push({ pid: next.number(), name: next.text(), usedBytes: next.figure() });
    device.processes = mergeProcesses(listed);
  }
  if (next.flag()) device.memory = readMemory(next);
}

function readMemory(next: Cursor): DeviceMemory | null {
  const totalBytes = next.figure();
  const usedBytes = next.figure();
  const freeBytes = next.figure();
  const reservedBytes = next.figure();
  if (totalBytes === null || usedBytes === null || freeBytes === null) return null;
  return { totalBytes, usedBytes, freeBytes, reservedBytes };
}

function readTelemetry(next: Cursor): Telemetry {
  const [utilizationPercent, temperatureC, milliwatts] = [next.figure(), next.figure(), next.figure()];
  return { utilizationPercent, temperatureC, powerWatts: milliwatts === null ? null : milliwatts / 1000 };
}

function whyNoMemory(status: number): string {
  if (status === 0) return "the driver's figures are out of range.";
  const { cause, remedy } = explainStatus(status);
  return `${cause}. ${remedy}`;
}
