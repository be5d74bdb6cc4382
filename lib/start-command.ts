import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { delimiter, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { codeOf, messageOf, VramkitError } from './errors';
import { printable } from './text/printable';

const CAUSES: Record<string, string> = {
  ENOENT: 'it was not found. Check its name, PATH and the working folder',
  EACCES: 'permission denied. Check that it is a file that you may execute',
};

/** Looks where Windows does, in the working folder and then on PATH, with or without one of PATHEXT's endings. */
function existsOnWindows(command: string, { cwd, env = process.env }: SpawnOptions): boolean {
  const which = require('which') as typeof import('which');
  const folder = cwd instanceof URL ? fileURLToPath(cwd) : (cwd ?? '.');
  const searched = Object.entries(env).findLast(([name]) => name.toUpperCase() === 'PATH')?.[1] ?? process.env.PATH;
  const name = command.replaceAll('"', '');
  const file = /[\\/]/.test(name) ? resolve(folder, name) : name;
  const path = [folder, searched].join(delimiter);
  return [undefined, delimiter].some((pathExt) => which.sync(file, { path, pathExt, nothrow: true }));
}

// Windows runs .cmd and .bat files only through cmd.exe, and cross-spawn knows how to quote for it. But it hands a
// missing program to cmd.exe too, and reports that only later, with an 'error' event in place of 'exit'.
function spawnOnWindows(command: string, args: readonly string[], options: SpawnOptions): ChildProcess {
  if (options.shell) return spawn(command, args, options);
  if (existsOnWindows(command, options))
    return (require('cross-spawn') as typeof import('cross-spawn'))(command, args, options);
  if (/\.(cmd|bat)[.\s]*$/i.test(command))
    throw Object.assign(new Error(`spawn ${command} ENOENT`), { code: 'ENOENT' });
  return spawn(command, args, options);
}

/** Starts a program without a shell. Resolves once it runs; else `SPAWN_FAILED`, with the system's error as `cause`. */
export function startCommand(command: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  return new Promise<ChildProcess>((started, reject) => {
    const child = (process.platform === 'win32' ? spawnOnWindows : spawn)(command, args, options);
    if (child.pid === undefined) child.once('error', reject);
    else started(child);
  }).catch((cause: unknown) => {
    const why = CAUSES[codeOf(cause) ?? ''] ?? messageOf(cause);
    throw new VramkitError('SPAWN_FAILED', `cannot start "${printable(command)}": ${why}`, { cause });
  });
}
