import { basename } from 'node:path';
import { Command } from 'commander';
import { codeOf, VramkitError, type Warning } from '../../errors';
import { findCommand } from '../../find-command';
import { checkKey, type JobRecord, keyOf } from '../../history/index';
import {
  checkLabel,
  checkPlacement,
  checkPriority,
  checkScope,
  checkVram,
  type JobControl,
  type Lease,
  LONGEST_LABEL,
  openPool,
  type PoolOptions,
  type SizeChoice,
  type Standing,
} from '../../leases/index';
import { native } from '../../native';
import { integer, name } from '../../options/check';
import { adoptOrphans, isUnderNohup, showInterruptToShell, statusOfSignal } from '../../process/index';
import { checkCommandBeforeWait } from '../../start-command';
import { printable, shorten } from '../../text/printable';
import { durationFlag, numberFlag, sizeFlag } from '../flags';
import { runAttempts } from '../run/attempts';
import { OUR_FAILURE } from '../run/outcome';
import { readRefusedLine } from '../run/refused-line';
import { notStarted, prepareReport, replaceEarlierReport, writeReport } from '../run/report';
import { relaySignals } from '../run/signals';
import { describeChoice } from '../run/size-choice';
import { remark } from '../terminal';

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
  placement?: PoolOptions['placement'];
  indices?: boolean;
  scope: PoolOptions['scope'];
  enforce?: boolean;
  limit?: boolean;
  quiet?: boolean;
}

/** A reason holds figures that change all the time. */
const REPEAT_REASON_MS = 60_000;

const DEFAULT_GRACE_MS = 30_000;

/** These warnings are the news of the run itself. */
const ABOUT_THE_JOB = ['ALLOCATION_REFUSED', 'LEASE_OUTGROWN', 'CANNOT_ENFORCE', 'USAGE_UNREADABLE'];

const EXAMPLES = `
Examples:
  vramkit run --vram 8G -- python train.py
  vramkit run --vram auto --key sweep -- python train.py --lr 0.01
  vramkit run --vram 20G --gpus 2 --wait 30m -- torchrun --nproc-per-node 2 a.py
  vramkit run --vram 6G --resident --label whisper -- ./serve

Exit status: the command's own; 124 waited too long; 125 --enforce ended it, or
vramkit failed; 126 the command cannot be run; 127 it was not found.`;

export const failureStatus = OUR_FAILURE;
export const usageStatus = OUR_FAILURE;

export function statusFor(error: unknown): number | undefined {
  if (codeOf(error) === 'ACQUIRE_TIMEOUT') return 124;
  if (codeOf(error) === 'SPAWN_FAILED') return codeOf((error as Error).cause) === 'ENOENT' ? 127 : 126;
  return undefined;
}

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
    .option('--resident', 'a server that is not expected to end')
    .option('--preemptible', 'end the job for one of higher priority, and queue it again')
    .option('--grace <duration>', 'with --preemptible: from SIGTERM to SIGKILL (default: 30s)', durationFlag('--grace'))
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

function waitReporter(command: string, mark: string): (standing: Standing) => void {
  let last = { position: 0, at: 0 };
  return ({ position, reason }) => {
    if (position === last.position && performance.now() - last.at < REPEAT_REASON_MS) return;
    remark(`waiting${mark}, number ${position} in the queue: ${reason}`);
    // No error: a job ahead of this one may be about to build it.
    if (last.position === 0 && !findCommand(command, {}))
      remark(`warning: there is no program "${printable(command)}" yet. Check its name and PATH`);
    last = { position, at: performance.now() };
  };
}

async function run(command: string, args: string[], flags: Flags): Promise<void> {
  const { report, vram, key = keyOf(command, args) } = flags;
  let { label } = flags;
  if (report) prepareReport(report, [command, ...args]);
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
  };
  try {
    // A mistyped command may hold a secret, so only one that passes this check gives the job its label.
    checkCommandBeforeWait(command, {});
    label ??= shorten(basename(command), LONGEST_LABEL);
    finish(
      await runJob(command, args, { ...flags, key, label }, (last) => {
        record = last;
      }),
    );
  } catch (error) {
    finish(statusFor(error) ?? OUR_FAILURE);
    throw error;
  }
}

/** Resolves with the status to exit with. */
async function runJob(
  command: string,
  args: string[],
  flags: Flags & { key: string },
  onRecord: (record: JobRecord) => void,
): Promise<number> {
  const { key, label, retries = 0 } = flags;
  const { vram, gpus, devices, priority, resident, margin, minFree, indices, scope, enforce, quiet } = flags;
  if (typeof vram === 'number' && minFree !== undefined)
    throw new VramkitError('INVALID_OPTION', '--min-free is for a job without a size. Leave out --vram or --min-free.');
  if (enforce && !vram) throw new VramkitError('INVALID_OPTION', '--enforce needs a size to enforce. Add --vram.');
  if (flags.limit && !vram)
    throw new VramkitError('INVALID_OPTION', '--limit needs a size to hold the job to. Add --vram.');
  if (retries > 0 && !vram) throw new VramkitError('INVALID_OPTION', '--retries needs a size to raise. Add --vram.');
  if (flags.grace !== undefined && !flags.preemptible)
    throw new VramkitError('INVALID_OPTION', '--grace is for a job that can be preempted. Add --preemptible.');
  const interrupted = new AbortController();
  const nohup = isUnderNohup();
  const signals = relaySignals((signal) => interrupted.abort(signal), nohup ? ['SIGHUP'] : []);
  const adopted = adoptOrphans();
  // Windows cannot hand a lock down, so there the job must not outlive us.
  native().addon?.endChildrenWithUs?.();

  let status: number;
  try {
    const onWarning = ({ code, message }: Warning) =>
      remark(ABOUT_THE_JOB.includes(code) ? message : `warning: ${message}`);
    const pool = await openPool(
      { devices, margin, minFree, indices, scope, backfillMs: flags.backfill, onWarning },
      interrupted.signal,
    );
    const mark = process.env.VRAMKIT_SIMULATE ? ' (simulated)' : '';
    const onWait = quiet ? undefined : waitReporter(command, mark);
    const request = {
      vram,
      key,
      gpus,
      priority,
      resident,
      placement: flags.placement,
      enforce,
      limit: flags.limit,
      label,
      onWait,
      timeoutMs: flags.wait,
      signal: interrupted.signal,
    };
    const beforeStart = ({ devices }: Lease) => {
      const names = devices.map(({ index, uuid }) => (uuid?.startsWith('MIG-') ? uuid : `GPU ${index}`));
      if (!quiet) remark(`starting on ${names.join(', ')}${mark}`);
    };
    const job = key === keyOf(command, args) ? `this command (key ${key})` : `"${printable(key)}"`;
    const onSize = quiet ? undefined : (choice: SizeChoice) => remark(describeChoice(choice, job));
    const control = { ...signals, adopted, beforeStart, onSize, nohup };
    const start = (attempt: JobControl) =>
      pool.spawn(request, command, args, { stdio: 'inherit' }, { ...control, ...attempt });
    const graceMs = flags.preemptible ? (flags.grace ?? DEFAULT_GRACE_MS) : undefined;
    status = await runAttempts({ graceMs, start, signals, retries, quiet, onRecord });
  } catch (error) {
    if (!interrupted.signal.aborted) throw error;
    status = statusOfSignal(interrupted.signal.reason);
  }
  if (status === statusOfSignal('SIGINT')) {
    await signals.cancellations(); // the job can die of Ctrl-C before we have heard it
    if (signals.wasCancelled()) showInterruptToShell();
  }
  return status;
}
