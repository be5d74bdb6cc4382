import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { codeOf, messageOf, VramkitError } from './errors';
import { printable } from './text/printable';

const CAUSES: Record<string, string> = {
  ENOENT: 'it was not found. Check its name, PATH and the working folder',
  EACCES: 'permission denied. Check that it is a file that you may execute',
};

// Windows runs .cmd and .bat files only through cmd.exe, and cross-spawn knows how to quote for it. Its own spawn would
// hand a missing program to cmd.exe too, and then report that with an 'error' event in place of 'exit'.
function spawnOnWindows(command: string, args: readonly string[], options: SpawnOptions): ChildProcess {
  const parsed: { file?: string; command: string; args: string[]; options: SpawnOptions } =
    require('cross-spawn')._parse(command, args, options);
  if (parsed.file || options.shell) return spawn(parsed.command, parsed.args, parsed.options);
  if (/\.(cmd|bat)[.\s]*$/i.test(command))
    throw Object.assign(new Error(`spawn ${command} ENOENT`), { code: 'ENOENT' });
  return spawn(command, args, options);
}

/** Starts a program without a shell. Resolves once it runs; else `SPAWN_FAILED`, with the system's error as `cause`. */
export function startCommand(command: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  return new Promise<ChildProcess>((resolve, reject) => {
    const child = (process.platform === 'win32' ? spawnOnWindows : spawn)(command, args, options);
    if (child.pid === undefined) child.once('error', reject);
    else resolve(child);
  }).catch((cause: unknown) => {
    const why = CAUSES[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new VramkitError('SPAWN_FAILED', `cannot start "${printable(command)}": ${why}`, { cause });
  });
}
