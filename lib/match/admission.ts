// The questions to ask when a job is submitted, of the whole fleet.
import { answersTo, firstFailure, lastingObstacle } from './checks';
import { isUnder } from './folders';
import { ANY, readJob, readMargins, readWorkers } from './input';
import { busyReason, localDriveReason, obstacleReason, type Shortage } from './reasons';
import type { Job, Margins, Reason, WorkerState } from './types';

/** A different disk on every WSL host, so a job there must name exactly one. */
const WSL_LOCAL_DRIVE = '/mnt/c';

/** Why the job can never run, or null. Give it every known worker, offline ones too: how busy they are is ignored. */
export function preflight(job: Job, workers: Iterable<WorkerState>, margins?: Margins): Reason | null {
  const demand = readJob(job);
  const allowance = readMargins(margins);
  const obstacle = lastingObstacle(demand, readWorkers(workers), allowance);
  return obstacle && obstacleReason(demand, obstacle, allowance);
}

/** Why the job's folder cannot be reached, or null. A job that has no eligible worker is left to `preflight`. */
export function checkCwd(job: Job, workers: Iterable<WorkerState>, margins?: Margins): Reason | null {
  const demand = readJob(job);
  const fleet = readWorkers(workers);
  const allowance = readMargins(margins);
  if (demand.cwd === undefined) return null;

  // Every WSL host has this drive, and on each it holds different files.
  if (isUnder(demand.cwd, WSL_LOCAL_DRIVE)) {
    const hosts = new Set(fleet.filter((worker) => answersTo(worker, demand.host)).map(({ host }) => host));
    if (demand.host === ANY || hosts.size > 1) return localDriveReason(demand, [...hosts]);
  }
  const obstacle = lastingObstacle(demand, fleet, allowance);
  return obstacle?.check === 'cwd' ? obstacleReason(demand, obstacle, allowance) : null;
}

/** Why a GPU job will wait: there are eligible workers, and none has room now. Null for any other job. */
export function contentionWarning(job: Job, workers: Iterable<WorkerState>, margins?: Margins): Reason | null {
  const demand = readJob(job);
  const fleet = readWorkers(workers);
  const allowance = readMargins(margins);
  if (demand.vramBytes === 0) return null;

  const shortages: Shortage[] = [];
  for (const worker of fleet) {
    const lacks = firstFailure(demand, worker, allowance);
    if (lacks !== null && lacks !== 'vram' && lacks !== 'ram' && lacks !== 'cpus') continue;
    if (!worker.online) shortages.push({ worker, lacks: 'online' });
    else if (lacks) shortages.push({ worker, lacks });
    else return null;
  }
  return shortages.length > 0 ? busyReason(demand, shortages, allowance) : null;
}
