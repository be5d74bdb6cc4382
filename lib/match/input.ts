// Turns the caller's jobs, workers and margins into checked values with every default filled in.
import * as check from '../options/check';
import { parseSize } from '../options/size';
import { GiB } from '../text/quantities';
import { openRecord } from './open-record';
import { archOf, osOf } from './platform';
import { tagBytes } from './tiers';
import type { Margins, WorkerState } from './types';

export const ANY = 'any';
const UNSIZED_GPU_JOB_BYTES = 2 * GiB;

/** A job, as the checks read it. */
export type Demand = ReturnType<typeof readJob>;
/** A worker, as the checks read it. */
export type Offer = ReturnType<typeof readWorker>;
export type Allowance = ReturnType<typeof readMargins>;

const amount = check.number(0);
const anyNumber = check.number();
const names = check.arrayOf(check.name);
const orNull =
  <T>(item: check.Check<T>): check.Check<T | undefined> =>
  (value, field) =>
    value === null ? undefined : item(value, field);

const checkJob = openRecord(
  {
    priority: anyNumber,
    submittedAt: (value, field) => anyNumber(value instanceof Date ? value.getTime() : value, field),
    host: check.name,
    vram: parseSize,
    ram: parseSize,
    cpus: amount,
    cwd: check.name,
    requires: check.object({
      gpu: orNull(check.boolean),
      arch: orNull(check.name),
      os: orNull(check.name),
      tags: orNull(names),
    }),
  },
  {
    mistaken: {
      gpu: 'requires.gpu',
      arch: 'requires.arch',
      os: 'requires.os',
      tags: 'requires.tags',
      requirements: 'requires',
      hostname: 'host',
      gpuMemory: 'vram',
      gpuMem: 'vram',
      gpuRam: 'vram',
      gpuVram: 'vram',
      vmem: 'vram',
      needs: 'requires',
      memory: 'ram',
      mem: 'ram',
      cores: 'cpus',
      workdir: 'cwd',
      prio: 'priority',
    },
    innocent: ['cmd', 'cid', 'cost', 'post', 'lost', 'raw', 'ran', 'rpm', 'iam'],
  },
);

const checkWorker = openRecord(
  {
    host: check.name,
    aliases: names,
    freeVramBytes: amount,
    foreignVramBytes: amount,
    totalVramBytes: amount,
    freeRamBytes: amount,
    totalRamBytes: amount,
    idleCpus: amount,
    totalCpus: amount,
    arch: check.name,
    os: check.name,
    gpu: check.boolean,
    tags: names,
    mountRoots: names,
    online: check.boolean,
  },
  {
    required: ['host', 'freeVramBytes', 'freeRamBytes', 'idleCpus'],
    mistaken: { alias: 'aliases', mounts: 'mountRoots', hasGpu: 'gpu', offline: 'online' },
    innocent: ['totalRam', 'cpus', 'cost', 'lost', 'lagMs'],
    exact: ['totalRamBytes', 'totalCpus'],
  },
);

const checkMargins = check.object({ vram: parseSize, ram: parseSize, cpus: amount });

function vramNeed(vram: number, tags: string[], gpu?: boolean): { vramBytes: number; vramTag?: string } {
  if (vram > 0) return { vramBytes: vram };
  const vramTag = tags.reduce((largest, tag) => (tagBytes(tag) > tagBytes(largest) ? tag : largest), '');
  return vramTag ? { vramBytes: tagBytes(vramTag), vramTag } : { vramBytes: gpu ? UNSIZED_GPU_JOB_BYTES : 0 };
}

export function readJob(job: unknown, field = 'job') {
  const {
    priority = 0,
    submittedAt = Infinity,
    host = ANY,
    vram = 0,
    ram,
    cpus = 0,
    cwd,
    requires,
  } = checkJob(job, field);
  const { gpu, arch = ANY, os = ANY, tags = [] } = requires ?? {};
  const { vramBytes, vramTag } = vramNeed(vram, tags, gpu);
  return {
    priority,
    submittedAt,
    host,
    arch: archOf(arch),
    os: osOf(os),
    gpu,
    tags,
    cwd,
    vramBytes,
    vramTag,
    ramBytes: ram,
    cpus,
  };
}

export function readWorker(worker: unknown, field = 'worker') {
  const given = checkWorker(worker, field);
  const { aliases = [], tags = [], mountRoots = [], foreignVramBytes = 0, online = true } = given;
  const hasNoCard = given.gpu === false && given.freeVramBytes === 0;
  const totalVramBytes = given.totalVramBytes ?? (hasNoCard ? 0 : undefined);
  return {
    ...given,
    aliases,
    tags,
    mountRoots,
    foreignVramBytes,
    totalVramBytes,
    online,
    // Never from what is free: whether a worker has a GPU must not change with how busy it is.
    gpu: given.gpu ?? Boolean(totalVramBytes),
    arch: given.arch && archOf(given.arch),
    os: given.os && osOf(given.os),
  };
}

export function readMargins(margins: Margins | undefined) {
  const { vram = GiB, ram = GiB, cpus = 2 } = checkMargins(margins, 'margins');
  return { vramBytes: vram, ramBytes: ram, cpus };
}

/** An array, or anything else that can be walked, such as a Map's values. */
export function readList<T>(list: Iterable<T>, field: string): readonly T[] {
  if (Array.isArray(list)) return list;
  if (typeof list !== 'object' || !list?.[Symbol.iterator] || list instanceof Map) {
    throw check.invalid(field, "an array, a Set or a Map's values()", list);
  }
  return [...list];
}

export function readWorkers(workers: Iterable<WorkerState>): Offer[] {
  return Array.from(readList(workers, 'workers'), (worker, index) => readWorker(worker, `workers[${index}]`));
}
