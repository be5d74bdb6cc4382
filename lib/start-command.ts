import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { codeOf, messageOf, VramkitError } from './errors';
import { printable } from './text/printable';

const CAUSES: Record<string, string> = {
  ENOENT: 'it was not found. Check its name, PATH and the working folder',
  EACCES: 'permission denied. Check that it is a file that you may execute',
};

/** Starts a program without a shell. Resolves once it runs; else `SPAWN_FAILED`, with the system's error as `cause`. */
export function startCommand(command: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  return new Promise<ChildProcess>((resolve, reject) => {
    // Windows runs .cmd and .bat files only through cmd.exe, and cross-spawn knows how to quote for it.
    const start: typeof spawn = process.platform === 'win32' ? require('cross-spawn') : spawn;
    const child = start(command, args, options);
    if (child.pid === undefined) child.once('error', reject);
    else resolve(child);
  }).catch((cause: unknown) => {
    const why = CAUSES[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new VramkitError('SPAWN_FAILED', `cannot start "${printable(command)}": ${why}`, { cause });
  });
}
