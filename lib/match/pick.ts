import { firstFailure } from './checks';
import { type Demand, type Offer, readJob, readList, readMargins, readWorker } from './input';
import type { Job, Margins, SkipReason, WorkerState } from './types';

/**
 * The VRAM that a job needs, in bytes: its `vram` if above 0; else its largest `cuda-<N>gb` tag; else 2 GiB if it
 * requires a GPU; else 0.
 */
export function effectiveVram(job: Job): number {
  return readJob(job).vramBytes;
}

/** The first check that the job fails on this worker, or null when it fits. */
export function explainSkip(job: Job, worker: WorkerState, margins?: Margins): SkipReason | null {
  return firstFailure(readJob(job), readWorker(worker), readMargins(margins));
}

/** Whether the worker can take the job now. */
export function fits(job: Job, worker: WorkerState, margins?: Margins): boolean {
  return explainSkip(job, worker, margins) === null;
}

function goesBefore(a: Demand, b: Demand): boolean {
  return a.priority === b.priority ? a.submittedAt < b.submittedAt : a.priority > b.priority;
}

/** Among the jobs that fit: the highest priority, then the earliest, then the first listed. Returns your own object. */
export function pickNextJob<J extends Job>(jobs: Iterable<J>, worker: WorkerState, margins?: Margins): J | null {
  const offer = readWorker(worker);
  const allowance = readMargins(margins);
  let best: { job: J; demand: Demand } | undefined;
  for (const [index, job] of readList(jobs, 'jobs').entries()) {
    const demand = readJob(job, `jobs[${index}]`);
    if ((!best || goesBefore(demand, best.demand)) && !firstFailure(demand, offer, allowance)) best = { job, demand };
  }
  return best?.job ?? null;
}

function isTighter(a: Offer, b: Offer): boolean {
  return (a.freeVramBytes - b.freeVramBytes || a.freeRamBytes - b.freeRamBytes || a.idleCpus - b.idleCpus) < 0;
}

/**
 * Among the online workers that fit: the least free VRAM, then RAM, then CPUs, then the first listed. That keeps large
 * cards for large jobs. Returns your own object.
 */
export function pickWorker<W extends WorkerState>(job: Job, workers: Iterable<W>, margins?: Margins): W | null {
  const demand = readJob(job);
  const allowance = readMargins(margins);
  let best: { worker: W; offer: Offer } | undefined;
  for (const [index, worker] of readList(workers, 'workers').entries()) {
    const offer = readWorker(worker, `workers[${index}]`);
    if (!offer.online || firstFailure(demand, offer, allowance)) continue;
    if (!best || isTighter(offer, best.offer)) best = { worker, offer };
  }
  return best?.worker ?? null;
}
