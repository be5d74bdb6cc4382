import type { Command } from 'commander';
import { JobControl } from '../../jobs/index';
import { outcomeText } from '../jobs/render';
import { remark } from '../terminal';

export function define(command: Command): void {
  command
    .description('wait until jobs have ended; exit with 0 if every one succeeded, and else with 1')
    .argument('<id...>', 'the jobs')
    .action(waitForJobs);
}

async function waitForJobs(ids: string[]): Promise<void> {
  const control = new JobControl();
  for (const job of await control.get(ids)) {
    const ended = await control.ended(job);
    if (ended.outcome === 'succeeded') continue;
    remark(`job ${job.id}: ${outcomeText(ended)}`);
    process.exitCode = 1;
  }
}
