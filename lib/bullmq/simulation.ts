// Simulated and real workers can share a queue's name, and never take each other's jobs. This file says which workers
// a queue's jobs are for, and explains a mix-up. Pure.
import { VramkitError, type Warning } from '../errors';
import { printable } from '../text/printable';
import type { FleetWorker } from './types';

export const SIMULATED_BY_ENVIRONMENT: Warning = {
  code: 'SIMULATED',
  message:
    'VRAMKIT_SIMULATE is set, so this job waits for a worker on simulated cards. To queue for real workers, unset it ' +
    'or give the queue simulated: false.',
};

const FOR_SIMULATED =
  'This queue is for simulated workers, and every known worker is real. To queue for those, unset VRAMKIT_SIMULATE ' +
  'or give the queue simulated: false.';

const FOR_REAL =
  'This queue is for real workers, and every known worker is simulated. Start a worker without VRAMKIT_SIMULATE, ' +
  'or in a test give the queue simulated: true.';

/** The workers of the queue's own kind. `UNSCHEDULABLE` if workers are known and all are of the other kind. */
export function workersOfKind(roster: FleetWorker[], simulated: boolean): FleetWorker[] {
  const workers = roster.filter((worker) => worker.simulated === simulated);
  if (workers.length > 0 || roster.length === 0) return workers;
  const hosts = [...new Set(roster.map(({ host }) => host))].join(', ');
  throw new VramkitError('UNSCHEDULABLE', printable(`${simulated ? FOR_SIMULATED : FOR_REAL} Known hosts: ${hosts}.`));
}

/** Events name a job by its id alone, so whoever waited for one of the two jobs could get the other's result. */
export function idOfOtherKind(jobId: string, simulated: boolean): VramkitError {
  const message = `options.jobId: "${jobId}" belongs to a job for ${simulated ? 'real' : 'simulated'} workers.`;
  return new VramkitError('INVALID_OPTION', printable(`${message} Remove that job, or use another id.`));
}
