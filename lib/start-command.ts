import { type ChildProcess, type SpawnOptions, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { codeOf, messageOf, VramkitError } from './errors';
import { findCommand, folderOf, isPath, namesFile, predictFailure, WINDOWS } from './find-command';
import { printable } from './text/printable';

/** What follows a space, `=` or `://` in a mistyped command is an argument, a value or an address, and may be a secret. */
const AFTER_FIRST_WORD = /(?<=[\s=]|:\/\/).*/s;

/** The system says ENOENT whether it is the program, its interpreter or its working folder that is missing. */
function explain(cause: unknown, command: string, options: SpawnOptions): string {
  if (codeOf(cause) === 'EACCES') return 'permission denied. Check that it is a file that you may execute';
  if (codeOf(cause) !== 'ENOENT') return messageOf(cause);
  const folder = folderOf(options);
  if (!existsSync(folder)) return `its working folder "${printable(folder)}" was not found`;
  if (findCommand(command, options))
    return 'its interpreter was not found. Check its #! line, which a Windows line ending also spoils';
  const variables = WINDOWS ? 'before you start it' : 'with `env NAME=value program`';
  const noShell = `. No shell reads it, so give each argument by itself, and set variables ${variables}`;
  return `it was not found. Check its name and PATH${AFTER_FIRST_WORD.test(command) ? noShell : ''}`;
}

const withoutFolder = new WeakSet<object>();

function spawnFailed(cause: unknown, command: string, options: SpawnOptions): VramkitError {
  const shown = namesFile(command, options) ? command : command.replace(AFTER_FIRST_WORD, '…');
  const message = `cannot start "${printable(shown)}": ${explain(cause, command, options)}`;
  const error = new VramkitError('SPAWN_FAILED', message, { cause });
  if (!existsSync(folderOf(options))) withoutFolder.add(error);
  return error;
}

/** Whether an error says that a command's working folder is missing, and so nothing about the command. */
export const lacksFolder = (error: unknown) => withoutFolder.has(error as object);

/** Throws `SPAWN_FAILED` if the command could not be started now. Only a shell can tell that of a shell's command. */
export function checkCommand(command: string, options: SpawnOptions): void {
  const code = options.shell ? undefined : predictFailure(command, options);
  if (code) throw spawnFailed(Object.assign(new Error(`spawn ${code}`), { code }), command, options);
}

/** The check before a wait. It lets a plain path through, because another job may build that program meanwhile. */
export function checkCommandBeforeWait(command: string, options: SpawnOptions): void {
  if (!isPath(command) || AFTER_FIRST_WORD.test(command)) checkCommand(command, options);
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
    throw spawnFailed(cause, command, options);
  });
}
