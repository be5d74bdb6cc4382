import type { Command } from 'commander';
import { VramkitError } from '../../errors';
import { JobControl, readLog, type SeenJob } from '../../jobs/index';
import { integer } from '../../options/check';
import { numberFlag } from '../flags';
import { writeErr, writeOut } from '../terminal';

export function define(command: Command): void {
  command
    .description("print a detached job's output and errors")
    .argument('<id>', 'the job')
    .option('-f, --follow', 'go on until the job has ended; Ctrl-C ends only the following')
    .option('--tail <lines>', 'begin this many lines before the end', numberFlag('--tail', integer(0)))
    .action(showLog);
}

async function showLog(id: string, { follow, tail }: { follow?: boolean; tail?: number }): Promise<void> {
  const control = new JobControl();
  const [job] = (await control.get([id])) as [SeenJob];
  if (!job.detached)
    throw new VramkitError(
      'INVALID_JOB_STATE',
      `job ${id} is from the foreground, and has no log. --detach keeps one.`,
    );
  const { reader } = control;
  const isOver = follow ? () => (reader.find(id)?.state ?? 'ended') === 'ended' : undefined;
  for await (const piece of readLog(reader.folder.logPath(id), { tail, isOver }))
    await new Promise((written) => writeOut(piece, written));
  for await (const piece of readLog(reader.folder.logPath(id, 'remarks'), { tail })) writeErr(Buffer.from(piece));
}
