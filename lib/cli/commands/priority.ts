import type { Command } from 'commander';
import { JobControl, type SeenJob } from '../../jobs/index';
import { checkPriority } from '../../leases/index';
import { numberFlag } from '../flags';
import { remark } from '../terminal';

export function define(command: Command): void {
  command
    .description('move a waiting job in the queue')
    .argument('<id>', 'the job')
    .argument('<priority>', 'higher goes first; a job starts with 0', numberFlag('the priority', checkPriority))
    .action(moveJob);
}

async function moveJob(id: string, priority: number): Promise<void> {
  const control = new JobControl();
  const [job] = (await control.get([id])) as [SeenJob];
  if (!(await control.setPriority(job, priority)))
    remark(`job ${id} does not answer, and may be suspended. It takes the priority once it is continued`);
}
