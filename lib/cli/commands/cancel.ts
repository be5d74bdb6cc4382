import type { Command } from 'commander';
import { VramkitError } from '../../errors';
import { JobControl, leftRunning } from '../../jobs/index';
import { outcomeText } from '../jobs/render';
import { remark } from '../terminal';

export function define(command: Command): void {
  command
    .description('end jobs, waiting or running, and return once all their processes are gone')
    .argument('[id...]', 'the jobs')
    .option('--all', 'all your jobs that wait or run')
    .action(cancelJobs);
}

async function cancelJobs(ids: string[], { all = false }): Promise<void> {
  if (all === ids.length > 0) throw new VramkitError('INVALID_OPTION', 'give either the ids of the jobs, or --all.');
  const control = new JobControl();
  const jobs = all ? control.unfinished() : await control.get(ids);
  if (jobs.length === 0) remark('no job of yours waits or runs');
  const hadProcesses = new Set(jobs.filter((job) => leftRunning(job).length > 0).map(({ id }) => id));
  for (const job of await control.cancel(jobs)) {
    const sequel = hadProcesses.has(job.id) ? '. The processes that it had left running are stopped' : '';
    remark(`job ${job.id} ${job.outcome === 'cancelled' ? 'is cancelled' : `had ended: ${outcomeText(job)}`}${sequel}`);
  }
}
