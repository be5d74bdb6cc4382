import { basename } from 'node:path';
import { Command } from 'commander';
import { VramkitError } from '../../errors';
import { checkKey, type JobRecord, keyOf } from '../../history/index';
import { checkEncoding, Foreground, type JobEvent, OUR_FAILURE, statusOfFailure } from '../../jobs/index';
import {
  checkLabel,
  checkPlacement,
  checkPriority,
  checkScope,
  checkVram,
  LONGEST_LABEL,
  type PoolOptions,
} from '../../leases/index';
import { integer, name } from '../../options/check';
import { checkCommandBeforeWait } from '../../start-command';
import { printable, shorten } from '../../text/printable';
import { durationFlag, numberFlag, sizeFlag } from '../flags';
import { queueDetached } from '../jobs/queue';
import { readRefusedLine } from '../run/refused-line';
import { remarkOnEvent, remarkOnWarning, waitReporter, warnIfMissing } from '../run/remarks';
import { notStarted, prepareReport, replaceEarlierReport, writeReport } from '../run/report';

interface Flags {
  vram?: number | 'auto';
  key?: string;
  retries?: number;
  report?: string;
  gpus?: number;
  devices?: string[];
  priority?: number;
  wait?: number;
  backfill?: number;
  margin?: number;
  minFree?: number;
  label?: string;
  resident?: boolean;
  preemptible?: boolean;
  grace?: number;
  time?: number;
  detach?: boolean;
  placement?: PoolOptions['placement'];
  indices?: boolean;
  scope: PoolOptions['scope'];
  enforce?: boolean;
  limit?: boolean;
  quiet?: boolean;
}

const EXAMPLES = `
Examples:
  vramkit run --vram 8G -- python train.py
  vramkit run --vram auto --key sweep -- python train.py --lr 0.01
  vramkit run --vram 20G --gpus 2 --wait 30m -- torchrun --nproc-per-node 2 a.py
  vramkit run --detach --vram 8G --time 2h -- python train.py
  vramkit run --vram 6G --resident --label whisper -- ./serve

Exit status: the command's own; 124 waited or ran too long; 125 --enforce ended
it, or vramkit failed; 126 the command cannot be run; 127 it was not found.`;

export const failureStatus = OUR_FAILURE;
export const usageStatus = OUR_FAILURE;

export const statusFor = statusOfFailure;

function gpusFlag(value: string): number {
  if (!value.includes(',')) return numberFlag('--gpus', integer(1))(value);
  throw new VramkitError('INVALID_OPTION', '--gpus takes a number of GPUs. To name them, use --devices.');
}

export function define(command: Command): void {
  command
    .description('wait for GPU memory, then run a command on it')
    .usage('[options] -- command [args...]')
    .argument('<command>', 'the program, started without a shell')
    .argument('[args...]', 'its arguments')
    .option(
      '--vram <size>',
      'reserve this much on each GPU, such as 8G, or auto to learn it (default: a whole GPU)',
      (size) => checkVram(size, '--vram'),
    )
    .option('--key <name>', 'jobs of one key share a learnt size (default: by command, arguments and folder)', (key) =>
      checkKey(key, '--key'),
    )
    .option(
      '--retries <count>',
      'if it runs out of its reservation, queue it again with more (default: 0)',
      numberFlag('--retries', integer(0, 100)),
    )
    .option(
      '--min-free <size>',
      'without --vram: wait until this much is free (default: half of the GPU)',
      sizeFlag('--min-free'),
    )
    .option('--gpus <count>', 'take this many GPUs at once (default: 1)', gpusFlag)
    .option('--devices <list>', 'only these indices or UUIDs, such as 0,2', (list) =>
      list.split(',').map((name) => name.trim()),
    )
    .option('--priority <number>', 'higher goes first (default: 0)', numberFlag('--priority', checkPriority))
    .option('--wait <duration>', 'give up after this long; 0 tries once (default: never)', durationFlag('--wait'))
    .option('--backfill <duration>', 'let later jobs pass for this long (default: 30s)', durationFlag('--backfill'))
    .option(
      '--margin <size>',
      'leave this much free besides (default: 0; on Windows and WSL2, 1G to 3G beside other jobs)',
      sizeFlag('--margin'),
    )
    .option('--label <text>', "shown in `vramkit status` (default: the program's name)", (text) =>
      checkLabel(text, '--label'),
    )
    .option('--detach', 'queue it in the background with a log, and print its id; see `vramkit jobs`')
    .option(
      '--time <duration>',
      'stop the job once it has run for this long, such as 90m or 2h',
      durationFlag('--time'),
    )
    .option('--resident', 'a server that is not expected to end')
    .option('--preemptible', 'end the job for one of higher priority, and queue it again')
    .option(
      '--grace <duration>',
      'when the job is stopped: from SIGTERM to SIGKILL (default: 10s; 5s for --enforce; 30s for --preemptible)',
      durationFlag('--grace'),
    )
    .option('--placement <how>', 'pack: the tightest fit (default); spread: the freest GPU', (how) =>
      checkPlacement(how, '--placement'),
    )
    .option('--indices', 'put indices in CUDA_VISIBLE_DEVICES, not UUIDs')
    .option(
      '--scope <scope>',
      'host, or process, which only waits for free memory',
      (scope) => checkScope(scope, '--scope'),
      'host',
    )
    .option('--limit', "refuse the job any memory past --vram, not only other jobs' memory")
    .option('--no-limit', 'refuse it nothing, and load no library into it')
    .option('--enforce', 'end the job if it outgrows --vram')
    .option('--report <file>', "write the job's record there as JSON when it ends", (path) => name(path, '--report'))
    .option('--quiet', 'print warnings and errors only')
    .passThroughOptions()
    .addHelpText('after', EXAMPLES)
    .action(run);
}

export function onUsageError(_error: unknown, args: string[]): void {
  const definition = new Command();
  define(definition);
  const { report, command } = readRefusedLine(args.slice(1), definition.options);
  if (!report) return;
  const key = keyOf(command[0] ?? '', command.slice(1));
  const known = { key, label: null, simulated: Boolean(process.env.VRAMKIT_SIMULATE), vramBytes: 0, waitedMs: 0 };
  replaceEarlierReport(report, command, notStarted(known), usageStatus);
}

function checkCombination({ vram, minFree, enforce, limit, retries, time }: Flags): void {
  const refuse = (message: string) => {
    throw new VramkitError('INVALID_OPTION', message);
  };
  if (typeof vram === 'number' && minFree !== undefined)
    refuse('--min-free is for a job without a size. Leave out --vram or --min-free.');
  if (time === 0) refuse('--time must be more than 0. For no limit, leave it out.');
  if (vram) return;
  if (enforce) refuse('--enforce needs a size to enforce. Add --vram.');
  if (limit) refuse('--limit needs a size to hold the job to. Add --vram.');
  if (retries) refuse('--retries needs a size to raise. Add --vram.');
}

/** The words of our command line between `run` and the job's command. */
const flagWords = (args: string[]) => process.argv.slice(3, -args.length - 1);

async function run(command: string, args: string[], flags: Flags): Promise<void> {
  const foreground = new Foreground();
  if (!flags.detach || foreground.isRunner) return runHere(foreground, command, args, flags);
  checkEncoding(args, remarkOnWarning);
  process.exitCode = await queueDetached({ flags: flagWords(args), command: [command, ...args] });
  if (process.exitCode === 0) warnIfMissing(command);
}

async function runHere(foreground: Foreground, command: string, args: string[], flags: Flags): Promise<void> {
  const { vram, key = keyOf(command, args) } = flags;
  let { label } = flags;
  const report = flags.report && prepareReport(flags.report, [command, ...args]);
  const startedAt = performance.now();
  let record: JobRecord | undefined;
  const finish = (status: number) => {
    const known = {
      key,
      label: label ?? null,
      simulated: Boolean(process.env.VRAMKIT_SIMULATE),
      vramBytes: Number(vram) || 0,
    };
    const waitedMs = Math.round(performance.now() - startedAt);
    const reported = !report || writeReport(report, record ?? notStarted({ ...known, waitedMs }), status);
    process.exitCode = status || (reported ? 0 : OUR_FAILURE);
    foreground.close(process.exitCode);
  };
  const { gpus, priority, resident, placement, enforce, limit, retries, preemptible, quiet = false } = flags;
  const { devices, margin, minFree, indices, scope } = flags;
  const jobName = key === keyOf(command, args) ? `this command (key ${key})` : `"${printable(key)}"`;
  const onEvent = (event: JobEvent) => {
    if (event.kind === 'ended') ({ record } = event);
    remarkOnEvent(event, { jobName, quiet, isShared: scope !== 'process' });
  };
  try {
    // A mistyped command may hold a secret, so only one that passes this check gives the job its label.
    checkCommandBeforeWait(command, {});
    label ??= shorten(basename(command), LONGEST_LABEL);
    checkCombination(flags);
    // `vramkit status` says why a detached job waits.
    const waiting = { timeoutMs: flags.wait, onWait: quiet || foreground.isRunner ? undefined : waitReporter(command) };
    const request = {
      vram,
      key,
      gpus,
      priority,
      resident,
      placement,
      enforce,
      limit,
      label,
      graceMs: flags.grace,
      ...waiting,
    };
    const job = { request, flags: flagWords(args), command, args, retries, preemptible, timeMs: flags.time, onEvent };
    const pool = { devices, margin, minFree, indices, scope, backfillMs: flags.backfill, onWarning: remarkOnWarning };
    finish(await foreground.run(job, pool));
  } catch (error) {
    finish(statusFor(error));
    throw error;
  }
}
