// Starts a command so that its lease lasts exactly as long as it does.
import type { ChildProcess, SpawnOptions, StdioOptions } from 'node:child_process';
import { startCommand } from '../start-command';
import type { Lease } from './types';

/** Above the descriptors that shell scripts name. */
const LOCK_FD = 19;

/** Hands the lease's lock down, so that the lease outlives a killed parent for as long as the job runs. */
function withLock(stdio: StdioOptions = 'pipe', lockFd: number | undefined): StdioOptions {
  if (lockFd === undefined || process.platform === 'win32') return stdio;
  const given = typeof stdio === 'string' ? [stdio, stdio, stdio] : stdio;
  const padded = Array.from(
    { length: Math.max(LOCK_FD, given.length) },
    (_, fd) => given[fd] ?? (fd < 3 ? 'pipe' : 'ignore'),
  );
  return [...padded, lockFd];
}

export async function spawnUnder(
  lease: Lease,
  lockFd: number | undefined,
  command: string,
  args: readonly string[],
  options: SpawnOptions,
): Promise<ChildProcess> {
  const env = { ...(options.env ?? process.env), ...lease.env };
  const child = await startCommand(command, args, { ...options, env, stdio: withLock(options.stdio, lockFd) });
  child.once('exit', lease.release);
  // The pool may have been closed meanwhile, and the caller must still get its child.
  await lease.attach(child.pid as number).catch(() => {});
  return child;
}
