import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { codeOf, messageOf, VramkitError } from './errors';
import { printable } from './text/printable';

const WINDOWS = process.platform === 'win32';

const folderOf = ({ cwd }: SpawnOptions) => (cwd instanceof URL ? fileURLToPath(cwd) : cwd || '.');

/** Whether the system would find the program. Windows also looks in the working folder, and tries PATHEXT's endings. */
export function findCommand(command: string, options: SpawnOptions): boolean {
  const which = require('which') as typeof import('which');
  const { env = process.env } = options;
  const folder = folderOf(options);
  const searched = Object.entries(env).findLast(([name]) => name.toUpperCase() === 'PATH')?.[1] ?? process.env.PATH;
  const name = WINDOWS ? command.replaceAll('"', '') : command;
  const file = /[\\/]/.test(name) ? resolve(folder, name) : name;
  const path = WINDOWS ? [folder, searched].join(delimiter) : searched;
  return [undefined, delimiter].some((pathExt) => which.sync(file, { path, pathExt, nothrow: true }));
}

/** The system says ENOENT whether it is the program, its interpreter or its working folder that is missing. */
function explain(cause: unknown, command: string, options: SpawnOptions): string {
  if (codeOf(cause) === 'EACCES') return 'permission denied. Check that it is a file that you may execute';
  if (codeOf(cause) !== 'ENOENT') return messageOf(cause);
  const folder = folderOf(options);
  if (!existsSync(folder)) return `its working folder "${printable(folder)}" was not found`;
  return findCommand(command, options)
    ? 'its interpreter was not found. Check its #! line, which a Windows line ending also spoils'
    : 'it was not found. Check its name and PATH';
}

// Windows runs .cmd and .bat files only through cmd.exe, and cross-spawn knows how to quote for it. But it hands a
// missing program to cmd.exe too, and reports that only later, with an 'error' event in place of 'exit'.
function spawnOnWindows(command: string, args: readonly string[], options: SpawnOptions): ChildProcess {
  if (options.shell) return spawn(command, args, options);
  if (findCommand(command, options))
    return (require('cross-spawn') as typeof import('cross-spawn'))(command, args, options);
  if (/\.(cmd|bat)[.\s]*$/i.test(command))
    throw Object.assign(new Error(`spawn ${command} ENOENT`), { code: 'ENOENT' });
  return spawn(command, args, options);
}

/** Starts a program without a shell. Resolves once it runs; else `SPAWN_FAILED`, with the system's error as `cause`. */
export function startCommand(command: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
  return new Promise<ChildProcess>((started, reject) => {
    const child = (WINDOWS ? spawnOnWindows : spawn)(command, args, options);
    if (child.pid === undefined) child.once('error', reject);
    else started(child);
  }).catch((cause: unknown) => {
    const why = explain(cause, command, options);
    throw new VramkitError('SPAWN_FAILED', `cannot start "${printable(command)}": ${why}`, { cause });
  });
}
