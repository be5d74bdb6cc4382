// Waits for a lease, and starts a command under it.
import type { ChildProcess, SpawnOptions, StdioOptions } from 'node:child_process';
import { codeOf, VramkitError } from '../errors';
import { pinFolder } from '../find-command';
import { keyOf } from '../history/index';
import {
  checkRequest,
  type HeldLease,
  type KeeperOptions,
  type LeasableDevice,
  LOCK_FD,
  type OpenPool,
  type Retry,
  type Terms,
} from '../leases/index';
import { arrayOf, name, record, text } from '../options/check';
import { checkCommand, checkCommandBeforeWait, startCommand } from '../start-command';
import { printable } from '../text/printable';
import { JobRecorder } from './record';
import { type EndingRules, RunningJob } from './running-job';
import { StopOptions } from './stop-options';
import type { JobEvent, JobSpec } from './types';
import { warnOfUnreadOutput } from './unread-output';
import { confineVulkan } from './vulkan';

/** What vramkit's own parts may add to a call of `pool.spawn`. */
export interface SpawnControl extends Omit<EndingRules, 'killSignal'>, KeeperOptions {
  terms?: Terms;
  retry?: Retry;
  /** Starts the command through `nohup`, so that it ignores SIGHUP. */
  ignoresHangUp?: boolean;
  /** Hears `granted`, `sized` and `starting`. */
  onEvent?(event: JobEvent): void;
}

/** Hands the lease's lock down, so that the lease outlives a killed holder from the job's first instant. */
export function withLock(stdio: StdioOptions = 'pipe', lockFd: number | undefined): StdioOptions {
  if (lockFd === undefined || process.platform === 'win32') return stdio;
  const given = typeof stdio === 'string' ? [stdio, stdio, stdio] : stdio;
  const length = Math.max(LOCK_FD, given.length);
  const all = Array.from({ length }, (_, fd) => given[fd] ?? (fd < 3 ? 'pipe' : 'ignore'));
  all[given[LOCK_FD] === undefined ? LOCK_FD : length] = lockFd;
  return all;
}

export function checkCommandLine({ command, args, options }: Omit<JobSpec, 'request'>): void {
  name(command, 'command');
  arrayOf(text)(args, 'args');
  record(options, 'spawnOptions');
  // Node would refuse these only after the wait, and would quote them, though they may hold a secret.
  const hasNul = (value: unknown) => String(value).includes('\0');
  const position = args.findIndex(hasNul);
  const [variable] = Object.entries(options.env ?? {}).find(([, value]) => hasNul(value)) ?? [];
  if (position < 0 && variable === undefined) return;
  const field = variable === undefined ? `args[${position}]` : `the variable ${printable(variable)}`;
  throw new VramkitError('INVALID_OPTION', `${field} holds a NUL character, which no program can be given.`);
}

/** The whole environment of a command that runs under this lease. */
export async function environmentFor(pool: OpenPool, held: HeldLease, command: string, options: SpawnOptions) {
  const inherited = options.env ?? process.env;
  const env = { ...inherited, ...held.environment(inherited) };
  const { devices } = held.grant;
  const cards = { host: pool.firstSnapshot, devices, gpus: devices.length };
  return { ...env, ...(await confineVulkan(command, { ...options, env }, cards)).env };
}

/** The devices that the command can be given. It is checked now, and not after an hour in the queue. */
async function usableDevices(pool: OpenPool, { request, command, options }: JobSpec): Promise<LeasableDevice[]> {
  const { devices, gpus = 1 } = request ?? {};
  checkCommandBeforeWait(command, options);
  const cards = { host: pool.firstSnapshot, devices: pool.devicesNamed(devices), gpus };
  return (await confineVulkan(command, options, cards)).devices;
}

export async function spawnJob(pool: OpenPool, spec: JobSpec, control: SpawnControl = {}): Promise<RunningJob> {
  const { command, args } = spec;
  checkCommandLine(spec);
  const request = checkRequest(spec.request, 'request');
  const { vram, key = keyOf(command, args, spec.options.cwd) } = request;
  const stopOptions = new StopOptions(spec.options);
  const options = pinFolder(stopOptions.others);
  const wanted = await usableDevices(pool, { ...spec, options }).catch((error: unknown) => {
    pool.reportRefusal(request, error);
    throw error;
  });
  const recorder = new JobRecorder(key, vram === 'auto', control.retry ?? {}, pool);
  const signal = stopOptions.waitSignal(request.signal);
  const placing = { wanted, resizer: recorder.autoSize };
  const held = await pool.hold({ ...spec.request, signal }, 'spawn', control.terms ?? {}, placing);

  let child: ChildProcess;
  try {
    // The program may have been built, changed or removed during the wait.
    checkCommand(command, options);
    const env = await environmentFor(pool, held, command, options);
    control.onEvent?.({ kind: 'granted' });
    signal?.throwIfAborted();
    pool.checkOpen();
    if (recorder.autoSize) control.onEvent?.({ kind: 'sized', choice: recorder.autoSize.choice });
    control.onEvent?.({ kind: 'starting', lease: held.lease });

    held.keepProcesses(control);
    const [program, words] = control.ignoresHangUp ? ['nohup', ['--', command, ...args]] : [command, args];
    child = await startCommand(program, words, { ...options, env, stdio: withLock(options.stdio, held.lockFd) });
  } catch (error) {
    held.outcome = codeOf(error) === 'SPAWN_FAILED' ? 'failed' : 'interrupted';
    held.release();
    throw error;
  }
  const job = new RunningJob(child, held, recorder, { ...control, killSignal: stopOptions.killSignal });
  stopOptions.applyTo(job.command, held.follow());
  warnOfUnreadOutput(child, held.warn);
  return job;
}
