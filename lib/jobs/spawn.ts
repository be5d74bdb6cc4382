// Waits for a lease, and starts a command under it.
import type { ChildProcess, StdioOptions } from 'node:child_process';
import { pinFolder } from '../find-command';
import { keyOf } from '../history/index';
import { checkRequest, cudaCards, type Keeping, LOCK_FD, type OpenPool, type Retry, type Terms } from '../leases/index';
import { arrayOf, name, record, text } from '../options/check';
import { checkCommand, checkCommandBeforeWait, startCommand } from '../start-command';
import { JobRecorder } from './record';
import { type EndingRules, RunningJob } from './running-job';
import { StopOptions } from './stop-options';
import type { JobEvent, JobSpec } from './types';
import { warnOfUnreadOutput } from './unread-output';
import { confineVulkan, usesGgmlVulkan } from './vulkan';

/** What vramkit's own parts may add to a call of `pool.spawn`. */
export interface SpawnControl extends EndingRules, Keeping {
  terms?: Terms;
  retry?: Retry;
  /** Starts the command through `nohup`, so that it ignores SIGHUP. */
  ignoresHangUp?: boolean;
  /** Hears `granted`, `sized` and `starting`. */
  onEvent?(event: JobEvent): void;
}

/** Hands the lease's lock down, so that the lease outlives a killed holder from the job's first instant. */
function withLock(stdio: StdioOptions = 'pipe', lockFd: number | undefined): StdioOptions {
  if (lockFd === undefined || process.platform === 'win32') return stdio;
  const given = typeof stdio === 'string' ? [stdio, stdio, stdio] : stdio;
  const length = Math.max(LOCK_FD, given.length);
  const all = Array.from({ length }, (_, fd) => given[fd] ?? (fd < 3 ? 'pipe' : 'ignore'));
  all[given[LOCK_FD] === undefined ? LOCK_FD : length] = lockFd;
  return all;
}

export async function spawnJob(pool: OpenPool, spec: JobSpec, control: SpawnControl = {}): Promise<RunningJob> {
  // Checked now, and not after an hour in the queue.
  const { command, args } = spec;
  name(command, 'command');
  arrayOf(text)(args, 'args');
  record(spec.options, 'spawnOptions');
  const request = checkRequest(spec.request, 'request');
  const { vram, key = keyOf(command, args, spec.options.cwd), gpus = 1 } = request;
  const stopOptions = new StopOptions(spec.options);
  const options = pinFolder(stopOptions.others);
  checkCommandBeforeWait(command, options);

  const inherited = options.env ?? process.env;
  const mayLeaveItsCard = () => cudaCards(pool.firstSnapshot).length > gpus && usesGgmlVulkan(command, options);
  let wanted = pool.devicesNamed(request.devices);
  if (wanted.length >= gpus && mayLeaveItsCard())
    wanted = (await confineVulkan(command, wanted, gpus, inherited)).devices;
  const recorder = new JobRecorder(key, vram === 'auto', control.retry ?? {}, pool);
  const signal = stopOptions.waitSignal(request.signal);
  const placing = { wanted, resizer: recorder.autoSize };
  const held = await pool.hold({ ...spec.request, signal }, 'spawn', control.terms ?? {}, placing);

  let child: ChildProcess;
  try {
    // The program may have been built, changed or removed during the wait.
    checkCommand(command, options);
    const env = { ...inherited, ...held.environment(inherited) };
    if (mayLeaveItsCard()) Object.assign(env, (await confineVulkan(command, held.grant.devices, gpus, env)).env);
    control.onEvent?.({ kind: 'granted' });
    signal?.throwIfAborted();
    pool.checkOpen();
    if (recorder.autoSize) control.onEvent?.({ kind: 'sized', choice: recorder.autoSize.choice });
    control.onEvent?.({ kind: 'starting', lease: held.lease });

    held.keepProcesses(control);
    const [program, words] = control.ignoresHangUp ? ['nohup', ['--', command, ...args]] : [command, args];
    child = await startCommand(program, words, { ...options, env, stdio: withLock(options.stdio, held.lockFd) });
  } catch (error) {
    held.release();
    throw error;
  }
  const job = new RunningJob(child, held, recorder, control);
  stopOptions.applyTo(job);
  warnOfUnreadOutput(child, pool.warn);
  return job;
}
