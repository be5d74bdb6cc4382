// Jobs that need the same are one class, and share a BullMQ queue: any of them runs under a lease taken for another.
// Pure.
import { isUnder } from '../match/folders';
import { readJob, readMargins } from '../match/input';
import type { Margins, WorkerState } from '../match/types';
import { MiB } from '../text/quantities';
import type { JobNeeds } from './types';

const STEPS_PER_DOUBLING = 8;
const SMALLEST_STEP = 128 * MiB;

/** The same needs, however they were spelt, give the same JSON. */
export function exactNeeds(given: JobNeeds) {
  const { host, arch, os, gpu, tags, cwd, vramBytes, vramTag, ramBytes, cpus } = readJob(given, 'options');
  // What a tag needs depends on the card, so it is left to the worker.
  const vram = vramTag ? 0 : vramBytes;
  return { host, vram, ram: ramBytes, cpus, cwd, requires: { gpu, arch, os, tags: [...new Set(tags)].sort() } };
}

export type ClassNeeds = ReturnType<typeof exactNeeds>;

function roundUp(bytes: number): number {
  const step = Math.max(SMALLEST_STEP, 2 ** Math.floor(Math.log2(bytes)) / STEPS_PER_DOUBLING);
  return Math.ceil(bytes / step) * step;
}

/** A folder that the same known workers reach. With none known, there is no telling. */
function enclosingRoot(cwd: string, workers: WorkerState[]): string {
  if (workers.length === 0) return cwd;
  const roots = workers.flatMap(({ mountRoots }) => mountRoots ?? []).filter((root) => isUnder(cwd, root));
  return roots.sort().find((root) => roots.every((other) => isUnder(root, other))) ?? '/';
}

/** Needs that many unlike jobs have in common: no less than the job's, and shutting out no known worker that holds it. */
export function roundedNeeds(needs: ClassNeeds, workers: WorkerState[], margins?: Margins): ClassNeeds {
  const margin = readMargins(margins);
  const capped = (exact: number, rounded: number, mostOn: (worker: WorkerState) => number) =>
    Math.min(rounded, ...workers.map(mostOn).filter((most) => most >= exact));
  const { vram, ram, cpus } = needs;
  return {
    ...needs,
    vram: capped(vram, roundUp(vram), ({ totalVramBytes }) => (totalVramBytes ?? Infinity) - margin.vramBytes),
    ram: ram && capped(ram, roundUp(ram), ({ totalRamBytes }) => (totalRamBytes ?? Infinity) - margin.ramBytes),
    cpus: capped(cpus, Math.ceil(cpus), ({ totalCpus }) => (totalCpus ?? Infinity) + margin.cpus),
    cwd: needs.cwd && enclosingRoot(needs.cwd, workers),
  };
}
