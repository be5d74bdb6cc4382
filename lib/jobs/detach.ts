// Starts another `vramkit run`, the job's runner, in a session of its own, and waits until it has queued the job.
import { spawn } from 'node:child_process';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { VramkitError } from '../errors';
import { takeInheritedDescriptors } from '../process/index';
import { printable } from '../text/printable';
import { OUR_FAILURE } from './record';
import { JobsFolder, jobsUnavailable, newJobId, ONLY_OWNER } from './store/folder';
import type { StoredJob } from './store/format';

/** Tells a `vramkit run` that it is a runner, and which job's. */
const RUNNER_VARIABLE = 'VRAMKIT_RUNNER';

export interface Detached {
  /** The words between `run` and the command. */
  flags: string[];
  command: string[];
  /** Default: our own. */
  folder?: string;
  rerunOf?: string;
}

interface RunnerTask {
  id: string;
  rerunOf: string | null;
}

/** The job's id, or else the runner's exit status and what it said. */
type Launch = { id: string } | { status: number; remarks: string };

/** Undefined unless this process is a runner. The job must not inherit the variable, so only one call finds it. */
export function takeRunnerTask(): RunnerTask | undefined {
  const task = process.env[RUNNER_VARIABLE];
  delete process.env[RUNNER_VARIABLE];
  return task && process.send ? JSON.parse(task) : undefined;
}

/** What to queue in order to run a job again. */
export function rerunOf(
  { id, detached, flags, command, folder, priorityRequested }: StoredJob,
  vram?: string,
): Detached {
  if (!(detached && flags && command && folder)) {
    const why = detached
      ? "its folder's path could not be stored"
      : 'it ran in the foreground, so its command was not kept';
    throw new VramkitError('INVALID_JOB_STATE', `job ${id} cannot be run again: ${why}.`);
  }
  // Of two values for a flag, the later counts.
  const moved = priorityRequested === null ? [] : [`--priority=${priorityRequested}`];
  const resized = vram === undefined ? [] : [`--vram=${vram}`];
  return {
    flags: flags.toSpliced(flags.at(-1) === '--' ? -1 : flags.length, 0, ...moved, ...resized),
    command,
    folder,
    rerunOf: id,
  };
}

function openLogs(jobs: JobsFolder, id: string): number[] {
  try {
    jobs.create();
    return (['log', 'remarks'] as const).map((kind) => openSync(jobs.logPath(id, kind), 'ax', ONLY_OWNER));
  } catch (cause) {
    throw jobsUnavailable(cause);
  }
}

export async function detach({ flags, command, folder, rerunOf }: Detached): Promise<Launch> {
  if (folder !== undefined && !existsSync(folder))
    throw new VramkitError('SPAWN_FAILED', printable(`cannot queue the job: its folder "${folder}" was not found`));
  // This keeps them from the runner.
  takeInheritedDescriptors();
  const jobs = new JobsFolder();
  const task: RunnerTask = { id: newJobId(), rerunOf: rerunOf ?? null };
  const logs = openLogs(jobs, task.id);
  const variables = { [RUNNER_VARIABLE]: JSON.stringify(task), ...(folder && { PWD: folder }) };
  // The runner may start in another folder, where a relative path would mean something else.
  if (process.env.VRAMKIT_JOBS) Object.assign(variables, { VRAMKIT_JOBS: jobs.path });
  const runner = spawn(process.execPath, [join(__dirname, '../cli/main.js'), 'run', ...flags, ...command], {
    cwd: folder,
    env: { ...process.env, ...variables },
    stdio: ['ignore', ...logs, 'ipc'],
    detached: true,
    windowsHide: true,
  });
  for (const fd of logs) closeSync(fd);

  const failure = await new Promise<number | null>((resolve, reject) => {
    runner.once('message', () => resolve(null)).once('error', reject);
    // Only 'close' is sure to come after the message.
    runner.once('close', (status) => resolve(status || OUR_FAILURE));
  });
  if (failure === null) {
    runner.unref();
    if (runner.connected) runner.disconnect();
    return { id: task.id };
  }
  const remarks = readFileSync(jobs.logPath(task.id, 'remarks'), 'utf8');
  jobs.removeLogs(task.id);
  if (remarks === '')
    throw jobsUnavailable(`the job's runner failed, and could write nothing to ${jobs.path}, which may be full`);
  return { status: failure, remarks };
}
