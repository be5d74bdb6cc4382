import { isUnder } from './folders';
import { type Allowance, ANY, type Demand, type Offer } from './input';
import type { SkipReason } from './types';

interface MatchCheck {
  name: SkipReason;
  passes(job: Demand, worker: Offer, margins: Allowance): boolean;
}

// No card is ever wholly free, so a tag that asked for its full size would never fit the card that it names.
const TAG_SHARE_OF_CARD = 0.9;

/** What must be free on this worker for this job, margin included. */
export function vramToBeFree(job: Demand, worker: Offer, margins: Allowance): number {
  if (job.vramBytes === 0) return 0;
  const bytes = job.vramBytes + margins.vramBytes;
  if (!job.vramTag || !worker.totalVramBytes || !worker.tags.includes(job.vramTag)) return bytes;
  return Math.min(bytes, worker.totalVramBytes * TAG_SHARE_OF_CARD);
}

export function answersTo(worker: Offer, host: string): boolean {
  return host === ANY || host === worker.host || worker.aliases.includes(host);
}

function reaches({ mountRoots }: Offer, folder: string): boolean {
  return mountRoots.length === 0 || mountRoots.some((root) => isUnder(folder, root));
}

/** The one list of checks. Every answer of the matcher comes from it, so no two answers can disagree. */
const CHECKS: readonly MatchCheck[] = [
  { name: 'host', passes: (job, worker) => answersTo(worker, job.host) },
  { name: 'arch', passes: (job, worker) => job.arch === ANY || job.arch === worker.arch },
  { name: 'os', passes: (job, worker) => job.os === ANY || job.os === worker.os },
  { name: 'gpu', passes: (job, worker) => job.gpu === undefined || job.gpu === worker.gpu },
  { name: 'tags', passes: (job, worker) => job.tags.every((tag) => worker.tags.includes(tag)) },
  { name: 'cwd', passes: (job, worker) => job.cwd === undefined || reaches(worker, job.cwd) },
  { name: 'vram', passes: (job, worker, margins) => vramToBeFree(job, worker, margins) <= worker.freeVramBytes },
  {
    name: 'ram',
    passes: (job, worker, margins) =>
      job.ramBytes === undefined || job.ramBytes + margins.ramBytes <= worker.freeRamBytes,
  },
  { name: 'cpus', passes: (job, worker, margins) => job.cpus <= worker.idleCpus + margins.cpus },
];

export function firstFailure(job: Demand, worker: Offer, margins: Allowance): SkipReason | null {
  return CHECKS.find(({ passes }) => !passes(job, worker, margins))?.name ?? null;
}

/** The check that no worker gets past, and the workers that got as far as it. */
export interface Obstacle {
  check: SkipReason;
  workers: Offer[];
}

/** What would stop the job even if every worker were idle. On an empty fleet, only a pinned `host` does. */
export function lastingObstacle(job: Demand, fleet: Offer[], margins: Allowance): Obstacle | null {
  if (fleet.length === 0 && job.host === ANY) return null;
  let workers = fleet.map((worker) => ({
    ...worker,
    freeVramBytes: worker.totalVramBytes ?? Infinity,
    freeRamBytes: worker.totalRamBytes ?? Infinity,
    idleCpus: worker.totalCpus ?? Infinity,
  }));
  for (const { name, passes } of CHECKS) {
    const left = workers.filter((worker) => passes(job, worker, margins));
    if (left.length === 0) return { check: name, workers };
    workers = left;
  }
  return null;
}
