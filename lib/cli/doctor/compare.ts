// Whether nvidia-smi's reading agrees with the two that NVML gave just before and just after it.
import { withoutCounter } from '../../probe/counter-trust';
import type { Device, Snapshot } from '../../probe/types';
import { MiB } from '../../text/quantities';

/** nvidia-smi rounds to whole MiB, and works one figure out from the others. */
const ROUNDING_BYTES = 4 * MiB;

type Value = string | number | null;

export interface Comparison {
  /** Such as `driver`, `GPU 0` or `GPU 0 slice 1`. */
  subject: string;
  field: string;
  nvml: Value;
  nvidiaSmi: Value;
  /** `changing`: they differ, but so did NVML's own two. `nvml-only`: nvidia-smi need not know it. */
  outcome: 'same' | 'nvml-only' | 'changing' | 'different';
}

interface Fact extends Pick<Comparison, 'subject' | 'field'> {
  value: Value;
  /** An older nvidia-smi has no such field, and none lists the processes that only draw. */
  optional: boolean;
}

function factsOfDevice(device: Device, subject: string): Fact[] {
  const fact = (field: string, value: Value | undefined, optional = false) => ({
    subject,
    field,
    value: value ?? null,
    optional,
  });
  return [
    fact('name', device.name),
    fact('uuid', device.uuid),
    fact('pciBusId', device.pciBusId),
    fact('computeCapability', device.computeCapability, true),
    fact('computeMode', device.computeMode, true),
    fact('needsReset', device.needsReset?.toString(), true),
    fact('totalBytes', device.memory?.totalBytes),
    fact('reservedBytes', device.memory?.reservedBytes, true),
    fact('usedBytes', device.memory?.usedBytes),
    fact('freeBytes', device.memory?.freeBytes),
    // Never a process's name: the driver gives its path, and at times its whole command line.
    ...(device.processes ?? [])
      .map(withoutCounter)
      .map(({ pid, usedBytes }) => fact(`pid ${pid} usedBytes`, usedBytes ?? 'listed', true)),
    ...device.migDevices.flatMap((slice) => factsOfDevice(slice, `${subject} slice ${slice.index}`)),
  ];
}

function factsOf({ driverVersion, cudaVersion, devices }: Snapshot): Map<string, Fact> {
  const facts = [
    { subject: 'driver', field: 'driverVersion', value: driverVersion, optional: false },
    { subject: 'driver', field: 'cudaVersion', value: cudaVersion, optional: true },
    { subject: 'driver', field: 'cards', value: devices.length, optional: false },
    ...devices.flatMap((card) => factsOfDevice(card, `GPU ${card.index}`)),
  ];
  return new Map(facts.map((fact) => [`${fact.subject} ${fact.field}`, fact]));
}

function outcomeOf({ field, optional }: Fact, before: Value, smi: Value, after: Value): Comparison['outcome'] {
  if (smi === before || smi === after) return 'same';
  if (smi === null && optional) return 'nvml-only';
  if (field.endsWith('Bytes') && typeof before === 'number' && typeof smi === 'number' && typeof after === 'number') {
    if (smi >= Math.min(before, after) - ROUNDING_BYTES && smi <= Math.max(before, after) + ROUNDING_BYTES)
      return 'same';
  }
  return before === after ? 'different' : 'changing';
}

export function compareReadings(nvmlBefore: Snapshot, nvidiaSmi: Snapshot, nvmlAfter: Snapshot): Comparison[] {
  const readings = [nvmlBefore, nvidiaSmi, nvmlAfter].map(factsOf);
  return [...new Map(readings.flatMap((facts) => [...facts]))].map(([key, fact]) => {
    const [before = null, smi = null, after = null] = readings.map((facts) => facts.get(key)?.value);
    const { subject, field } = fact;
    return { subject, field, nvml: after ?? before, nvidiaSmi: smi, outcome: outcomeOf(fact, before, smi, after) };
  });
}
