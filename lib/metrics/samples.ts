// From a reading to the figures that it holds. Pure.
import { type LeaseStatus, leasableDevices, type PoolStatus, sum, type WaiterStatus } from '../leases/index';
import type { Device } from '../probe/types';
import { formatCudaVersion } from '../text/quantities';
import type { MetricName } from './catalogue';
import type { Reading } from './reading';

export type Labels = Record<string, string | null>;

/** Null is unknown. Samples with the same name and labels add up. */
export type Sample = [name: MetricName, value: number | null, labels?: Labels];

function labelsOf(card: Device, device: Device): Labels {
  const slice = device === card ? null : String(device.index);
  return { gpu: String(card.index), slice, uuid: device.uuid, name: device.name };
}

function* deviceSamples({ memory, telemetry }: Device, labels: Labels): Iterable<Sample> {
  const percent = telemetry?.utilizationPercent ?? null;
  yield ['gpu_up', Number(memory !== null), labels];
  yield ['gpu_memory_total_bytes', memory?.totalBytes ?? null, labels];
  yield ['gpu_memory_used_bytes', memory?.usedBytes ?? null, labels];
  yield ['gpu_memory_free_bytes', memory?.freeBytes ?? null, labels];
  yield ['gpu_utilization_ratio', percent === null ? null : percent / 100, labels];
  yield ['gpu_temperature_celsius', telemetry?.temperatureC ?? null, labels];
  yield ['gpu_power_watts', telemetry?.powerWatts ?? null, labels];
}

function* unitSamples(key: string, labels: Labels, leases: LeaseStatus[], waiting: WaiterStatus[]): Iterable<Sample> {
  for (const name of ['gpu_leases', 'gpu_reservation_bytes', 'gpu_held_back_bytes'] as const) yield [name, 0, labels];
  for (const { label, user, vramBytes, grownToBytes, devices, idle, askedToLeaveFor } of leases) {
    const share = devices.find(({ id }) => id === key);
    if (!share) continue;
    yield ['gpu_leases', 1, labels];
    yield ['gpu_reservation_bytes', grownToBytes ?? vramBytes, labels];
    yield ['gpu_held_back_bytes', share.heldBackBytes, labels];
    // By label and user, not by id: a series for every short job would swamp the database.
    yield ['lease_reservation_bytes', vramBytes, { ...labels, label, user }];
    yield ['lease_used_bytes', share.estimated ? null : share.usedBytes, { ...labels, label, user }];
    yield ['lease_idle_bytes', idle ? vramBytes : 0, { ...labels, label, user }];
    const asker = askedToLeaveFor && waiting.find(({ id }) => id === askedToLeaveFor);
    if (asker)
      yield ['lease_asked_to_leave', 1, { ...labels, label, user, for_label: asker.label, for_user: asker.user }];
  }
}

function* ledgerSamples(status: PoolStatus, nowMs: number): Iterable<Sample> {
  const { waiting } = status;
  const ids = new Set(status.leases.map(({ id }) => id));
  // A nested lease lives within its parent's reservation.
  const leases = status.leases.filter(({ parentId }) => parentId === null || !ids.has(parentId));
  for (const { id: key, card, device } of leasableDevices(status))
    yield* unitSamples(key, labelsOf(card, device), leases, waiting);
  yield ['leases', leases.length];
  yield ['waiters', waiting.length];
  yield ['waiting_bytes', sum(waiting, ({ vramBytes, gpus }) => vramBytes * gpus)];
  yield ['longest_wait_seconds', Math.max(0, ...waiting.map(({ sinceMs }) => nowMs - sinceMs)) / 1000];
}

export function* samplesOf({ status, warnings, durationMs, nowMs }: Reading): Iterable<Sample> {
  yield ['probe_up', Number(status !== null && status.source !== 'none')];
  yield ['probe_duration_seconds', Math.round(durationMs * 1000) / 1e6];
  for (const { code } of warnings) yield ['probe_warnings', 1, { code }];
  if (!status) return;

  const { source, driverVersion, cudaVersion } = status;
  const cuda = cudaVersion === null ? null : formatCudaVersion(cudaVersion);
  if (source !== 'none') yield ['driver_info', 1, { source, driver_version: driverVersion, cuda_version: cuda }];
  for (const card of status.devices) {
    for (const device of [card, ...card.migDevices]) yield* deviceSamples(device, labelsOf(card, device));
  }

  const ledgerUp = !warnings.some(({ code }) => code.startsWith('LEDGER_'));
  yield ['ledger_up', Number(ledgerUp)];
  if (ledgerUp) yield* ledgerSamples(status, nowMs);
}
