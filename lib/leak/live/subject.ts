// The process that a run watches: one that it was shown, or one that it starts and ends.
import { readFileSync } from 'node:fs';
import { codeOf, VramkitError } from '../../errors';
import { processTree } from '../../probe/process-tree';
import { startCommand } from '../../start-command';
import { pauseUntil } from '../waiting';

const GRACE_MS = 10_000;
const CHECK_MS = 50;

export interface Subject {
  pid: number;
  /** Null while it runs. `clean` only if it is known to have succeeded. */
  ending(): { how: string; clean: boolean } | null;
  close(): Promise<void>;
}

export function attachTo(pid: number): Subject {
  if (!isRunning(pid)) throw new VramkitError('TARGET_UNAVAILABLE', `there is no process ${pid}`);
  return {
    pid,
    ending: () => (isRunning(pid) ? null : { how: `process ${pid} ended, and may have crashed`, clean: false }),
    close: async () => {},
  };
}

export async function launch([program = '', ...args]: readonly string[]): Promise<Subject> {
  // Standard output is the report's.
  const child = await startCommand(program, args, { stdio: ['inherit', 2, 2] });
  const pid = child.pid as number;
  const ending = () => {
    if (child.signalCode) return { how: `${program} was ended by ${child.signalCode}`, clean: false };
    if (child.exitCode === null) return null;
    return { how: `${program} exited with status ${child.exitCode}`, clean: child.exitCode === 0 };
  };
  return { pid, ending, close: async () => (ending() ? undefined : endTree(pid)) };
}

async function endTree(root: number): Promise<void> {
  let left = [...processTree([root])];
  for (const signal of ['SIGTERM', 'SIGKILL']) {
    for (const pid of left) trySignal(pid, signal);
    const grace = AbortSignal.timeout(GRACE_MS);
    while (left.length > 0 && !grace.aborted) {
      await pauseUntil(performance.now() + CHECK_MS, grace);
      left = left.filter(isRunning);
    }
  }
}

/** Whether the process exists. Another user's does, though it takes no signal from us. */
function trySignal(pid: number, signal: string | 0): boolean {
  try {
    return process.kill(pid, signal);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

function isRunning(pid: number): boolean {
  try {
    // A process that has ended takes signals until its parent collects it.
    if (/\) Z [^)]*$/.test(readFileSync(`/proc/${pid}/stat`, 'latin1'))) return false;
  } catch {
    // Only Linux has this file.
  }
  return trySignal(pid, 0);
}
