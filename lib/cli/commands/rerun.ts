import type { Command } from 'commander';
import { messageOf, VramkitError } from '../../errors';
import { JobControl, rerunOf } from '../../jobs/index';
import { checkVram } from '../../leases/index';
import { queueDetached } from '../jobs/queue';
import { remark } from '../terminal';

export function define(command: Command): void {
  command
    .description('queue jobs again, in their folders and with your present environment, and print the new ids')
    .argument('[id...]', 'the jobs')
    .option('--failed', 'the detached jobs of the last day that did not succeed, and were not cancelled or rerun')
    .option('--all', 'with --failed: also those that ended earlier')
    .option('--vram <size>', 'reserve this much in place of their own size')
    .action(rerunJobs);
}

interface Flags {
  failed?: boolean;
  all?: boolean;
  vram?: string;
}

async function rerunJobs(ids: string[], { failed = false, all = false, vram }: Flags): Promise<void> {
  if (failed === ids.length > 0 || (all && !failed))
    throw new VramkitError('INVALID_OPTION', 'give either the ids of the jobs, or --failed.');
  if (vram !== undefined) checkVram(vram, '--vram');
  const control = new JobControl();
  const jobs = (failed ? control.failed({ all }) : await control.get(ids)).map((job) => rerunOf(job, vram));
  if (jobs.length === 0)
    remark(`no failed job is left to rerun${all ? '' : ' from the last day. --all looks further back'}`);
  // One that cannot be queued does not keep the others back.
  for (const job of jobs) {
    const status = await queueDetached(job).catch((error) => remark(messageOf(error)));
    if (status === 0) continue;
    remark(`job ${job.rerunOf} was not queued again`);
    process.exitCode = 1;
  }
}
