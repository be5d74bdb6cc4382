// Runs a job as this process's only work, so that to the caller this process seems to be the job, as `timeout` does.
import type { StdioOptions } from 'node:child_process';
import { emitWarning, VramkitError } from '../errors';
import { LOCK_FD, openPool, type PoolOptions } from '../leases/index';
import { native } from '../native';
import {
  adoptOrphans,
  firstMangledArgument,
  isUnderNohup,
  mangledVariables,
  SIGNAL_SPREAD_MS,
  SignalRelay,
  showInterruptToShell,
  statusOfSignal,
  systemClock,
  takeInheritedDescriptors,
} from '../process/index';
import { printable } from '../text/printable';
import { Job, type JobOptions } from './job';
import type { JobEvent, JobSpec } from './types';

/** Each helper process takes some milliseconds to start, so a command that ends within this time goes without them. */
const HELPERS_AFTER_MS = 20;
/** Once the job has ended, nothing of ours may keep this process for longer than this. */
const EXIT_WITHIN_MS = 1000;

/** `command` and `args` must be the last words of this process's own command line. */
export type ForegroundJob = Omit<JobSpec, 'options'> & Pick<JobOptions, 'retries' | 'preemptible' | 'onEvent'>;

/** Every descriptor that the caller left open, under its own number. An outer lease's lock gives way to ours. */
function callersDescriptors(): StdioOptions {
  const stdio: StdioOptions = ['inherit', 'inherit', 'inherit'];
  for (const [fd, file] of takeInheritedDescriptors()) if (fd !== LOCK_FD || !file.includes('.lease')) stdio[fd] = fd;
  return stdio;
}

/** Node reads its arguments and variables as UTF-8, and has replaced any other byte before we see it. */
function checkEncoding({ args }: ForegroundJob, { onWarning = emitWarning }: PoolOptions): void {
  const remedy = 'Set it in a script, and run that';
  const position = firstMangledArgument(args.length + 1);
  if (position >= 0) {
    const what = position === 0 ? "the command's name" : `the command's argument ${position}`;
    throw new VramkitError('INVALID_OPTION', `${what} is not UTF-8, and Node cannot hand it on unchanged. ${remedy}.`);
  }
  for (const name of mangledVariables()) {
    const message = `the variable ${printable(name)} is not UTF-8, so the job does not get it unchanged. ${remedy}`;
    onWarning({ code: 'VARIABLE_NOT_UTF8', message });
  }
}

/** Resolves with the status to exit with. Call it before this process has opened any file or stream. */
export async function runInForeground(spec: ForegroundJob, poolOptions: PoolOptions): Promise<number> {
  const { request, command, args, retries, preemptible } = spec;
  const stdio = callersDescriptors();
  checkEncoding(spec, poolOptions);
  const ignoresHangUp = isUnderNohup();
  const heard = new Set<NodeJS.Signals>();
  const opening = new AbortController();
  let job: Job | undefined;
  const relay = new SignalRelay((signal, reached) => {
    heard.add(signal);
    if (job) job.handOn(signal, reached);
    else if (signal !== 'SIGHUP' || !ignoresHangUp) opening.abort(signal);
  });
  const adopted = adoptOrphans();
  // Windows cannot hand a lock down, so there the job must not outlive us.
  native().addon?.endChildrenWithUs?.();
  const onEvent = (event: JobEvent) => {
    if (event.kind === 'started')
      void systemClock.sleep(HELPERS_AFTER_MS, { ref: false }).then(() => relay.startWitness());
    spec.onEvent?.(event);
  };

  let status: number;
  try {
    const pool = await openPool(poolOptions, opening.signal);
    opening.signal.throwIfAborted();
    const options = { retries, preemptible, adopted, ignoresHangUp, onEvent, keeperDelayMs: HELPERS_AFTER_MS };
    job = new Job(pool, { request, command, args, options: { stdio } }, options);
    ({ status } = await job.result);
  } catch (reason) {
    // A signal that ends a wait is that wait's reason.
    if (!heard.has(reason as NodeJS.Signals)) throw reason;
    status = statusOfSignal(reason as NodeJS.Signals);
  } finally {
    relay.close();
    setTimeout(() => process.exit(), EXIT_WITHIN_MS).unref();
  }
  if (status === statusOfSignal('SIGINT')) {
    await systemClock.sleep(SIGNAL_SPREAD_MS); // The job can die of Ctrl-C before we have heard it.
    if (heard.has('SIGINT')) showInterruptToShell();
  }
  return status;
}
