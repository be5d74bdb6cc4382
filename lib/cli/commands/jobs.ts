import { type Command, Option } from 'commander';
import { JobReader, type SeenJob } from '../../jobs/index';
import { hostStatus } from '../../leases/index';
import { plural } from '../../text/quantities';
import { renderJobs, shownJob } from '../jobs/render';
import { painter, print, printJson, remark } from '../terminal';

const EXAMPLES = `
Examples:
  vramkit jobs
  vramkit jobs --json | jq -r '.[] | select(.outcome == "failed") | .id'`;

export function define(command: Command): void {
  command
    .description('list your jobs: those that wait or run, and those that ended in the last day')
    .option('--all', 'also those that ended earlier')
    .option('--json', 'print them as a JSON array')
    .addOption(new Option('--clean', 'delete every job that has ended, with its log').conflicts('json'))
    .addHelpText('after', EXAMPLES)
    .action(({ clean, ...flags }) => (clean ? cleanJobs() : showJobs(flags)));
}

function cleanJobs(): void {
  const { deleted, spared } = new JobReader().clean();
  remark(`deleted the records and logs of ${plural(deleted, 'ended job')}`);
  if (spared > 0)
    remark(`kept ${plural(spared, 'ended job')} whose processes still run. \`vramkit cancel\` stops those`);
}

/** Each waiting job's place, by its id. Only the ledger knows it. */
async function positionsOf(jobs: SeenJob[]): Promise<Map<string | null, number>> {
  const isAnyWaiting = jobs.some(({ state }) => state === 'waiting');
  const status = isAnyWaiting ? await hostStatus({ onWarning: () => {} }).catch(() => undefined) : undefined;
  return new Map(status?.waiting.map(({ jobId, position }) => [jobId, position]));
}

async function showJobs({ all, json }: { all?: boolean; json?: boolean }): Promise<void> {
  const reader = new JobReader();
  const { jobs, unreadable } = reader.list({ all });
  for (const message of unreadable) remark(`warning: ${message}`);
  const positions = await positionsOf(jobs);
  const shown = jobs.map((job) => {
    const position = (job.state === 'waiting' && positions.get(job.id)) || null;
    return shownJob(job, position, reader.folder.logPath(job.id));
  });
  if (json) printJson(shown);
  else if (shown.length > 0) print(renderJobs(shown, Date.now(), painter(process.stdout)));
  else print(all ? 'You have no jobs.' : 'No job waits, runs, or ended in the last day. --all lists older ones.');
}
