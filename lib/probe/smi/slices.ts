// MIG slices, which no CSV query shows: `-L` has their UUIDs, and `-q` their memory and processes.
import { mergeProcesses, sliceOf } from '../device';
import { noteComputeInstance } from '../device-names';
import type { Device, GpuProcess } from '../types';
import { busIdIn, bytesIn, lines, memoryIn, numberIn, textIn } from './cells';
import { child, descendants, type Section } from './report';

export function sectionOf(card: Device, report: Section[]): Section | undefined {
  return report.find(({ value }) => card.pciBusId !== null && busIdIn(value) === card.pciBusId);
}

export function slicesOf(
  card: Device,
  listing: string,
  section: Section | undefined,
  withProcesses: boolean,
): Device[] {
  const described = descendants(section).filter(({ name }) => name === 'mig_device');
  const listed = listedSlices(listing, card.index);
  const processes = child(section, 'processes');
  // In place of a list it can hold a word, such as N/A.
  const running = withProcesses && processes && /^(None)?$/.test(processes.value) && processesByInstance(processes);
  const indexOf = (slice: Section) => numberIn(child(slice, 'index')?.value) ?? [];

  const indices = [...new Set([...listed.keys(), ...described.flatMap(indexOf)])];
  return indices.map((index) => {
    const slice = described.find((candidate) => indexOf(candidate) === index);
    const memory = child(slice, 'fb_memory_usage', 'shared_fb_memory_usage');
    const [gpuInstance, computeInstance] = ['gpu', 'compute'].map((kind) => child(slice, `${kind}_instance_id`)?.value);
    const { uuid = null, profile } = listed.get(index) ?? {};
    noteComputeInstance(uuid, numberIn(computeInstance));
    return {
      ...sliceOf(card, index),
      uuid,
      name: profile ? `${card.name ?? ''} MIG ${profile}`.trim() : null,
      memory: memoryIn((name) => child(memory, name)?.value),
      processes: running && slice ? mergeProcesses(running.get(`${gpuInstance}/${computeInstance}`) ?? []) : null,
      gpuInstanceId: numberIn(gpuInstance),
    };
  });
}

function listedSlices(listing: string, cardIndex: number): Map<number, { uuid: string; profile: string }> {
  const slices = new Map<number, { uuid: string; profile: string }>();
  let card = -1;
  for (const line of lines(listing)) {
    card = Number(/^GPU (\d+):/.exec(line)?.[1] ?? card);
    const [, profile, index, uuid] = /^ +MIG (\S+) +Device +(\d+): \(UUID: ([^)]+)\)/.exec(line) ?? [];
    if (card === cardIndex && profile && uuid) slices.set(Number(index), { uuid, profile });
  }
  return slices;
}

// The text form does not group a process's lines, so they are read as a stream: instance ids, the pid, the rest.
function processesByInstance(section: Section): Map<string, GpuProcess[]> {
  const found = new Map<string, GpuProcess[]>();
  const instance = { gpu_instance_id: '', compute_instance_id: '' };
  let last: GpuProcess | undefined;
  for (const { name, value } of descendants(section)) {
    if (name === 'gpu_instance_id' || name === 'compute_instance_id') instance[name] = value;
    else if (name === 'pid' || name === 'process_id') {
      const pid = numberIn(value);
      const key = `${instance.gpu_instance_id}/${instance.compute_instance_id}`;
      last = pid === null ? undefined : { pid, name: null, usedBytes: null };
      if (last) found.set(key, [...(found.get(key) ?? []), last]);
    } else if (last && (name === 'process_name' || name === 'name')) last.name = textIn(value);
    else if (last && (name === 'used_memory' || name === 'used_gpu_memory')) last.usedBytes = bytesIn(value);
  }
  return found;
}
