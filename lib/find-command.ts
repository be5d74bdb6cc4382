// Finds the file that a command means, and foresees whether the system could start it.
import type { SpawnOptions } from 'node:child_process';
import { accessSync, closeSync, constants, existsSync, lstatSync, openSync, readSync, statSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

export const WINDOWS = process.platform === 'win32';
/** Where the system looks for a program if the environment has no PATH. */
const DEFAULT_PATH = '/usr/local/bin:/usr/bin:/bin';
/** The kernel reads this much of a script to find its interpreter. */
const FIRST_LINE_BYTES = 256;

export const folderOf = ({ cwd }: SpawnOptions) => (cwd instanceof URL ? fileURLToPath(cwd) : cwd || '.');
export const isPath = (command: string) => (WINDOWS ? /[\\/]/ : /\//).test(command);

/** What a check of the file system returns, or undefined if the system refuses it. */
function attempt<T>(check: () => T): T | undefined {
  try {
    return check();
  } catch {
    return undefined;
  }
}

/**
 * The options with the working folder as an absolute path, so that a later start uses the folder that then has this path.
 * Our own folder is left unnamed if it cannot be entered by its path, since a child can still inherit it.
 */
export function pinFolder(options: SpawnOptions): SpawnOptions {
  const cwd = attempt(() => {
    const path = resolve(folderOf(options));
    if (!options.cwd) accessSync(path, constants.X_OK);
    return path;
  });
  return cwd ? { ...options, cwd } : options;
}

function searchPath({ env = process.env }: SpawnOptions): string {
  if (!WINDOWS) return env.PATH ?? DEFAULT_PATH;
  return Object.entries(env).findLast(([name]) => name.toUpperCase() === 'PATH')?.[1] ?? process.env.PATH ?? '';
}

/** The files that the command may mean, in the order in which the system tries them. */
function candidates(command: string, options: SpawnOptions): string[] {
  const folders = isPath(command) ? ['.'] : searchPath(options).split(delimiter);
  return folders.flatMap((folder) => attempt(() => resolve(folderOf(options), folder, command)) ?? []);
}

/** Whether the command means a file that exists, even one that cannot be run. */
export const namesFile = (command: string, options: SpawnOptions) => candidates(command, options).some(existsSync);

function isExecutable(file: string): boolean {
  // Most folders of PATH lack the file, and an error for each would be slow.
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) return false;
  accessSync(file, constants.X_OK);
  return true;
}

/** Windows also looks in the working folder, and tries PATHEXT's endings. */
function findOnWindows(command: string, options: SpawnOptions): string | undefined {
  const which = require('which') as typeof import('which');
  const folder = folderOf(options);
  const name = command.replaceAll('"', '');
  const file = isPath(name) ? resolve(folder, name) : name;
  const path = [folder, searchPath(options)].join(delimiter);
  const [found] = [undefined, delimiter].flatMap((pathExt) => which.sync(file, { path, pathExt, nothrow: true }) ?? []);
  return found;
}

/** The file that the system would run for the command. */
export function findCommand(command: string, options: SpawnOptions): string | undefined {
  if (WINDOWS) return findOnWindows(command, options);
  return candidates(command, options).find((file) => attempt(() => isExecutable(file)));
}

/** A program from Windows' app store, such as python.exe, is a link that only the system can follow. */
function isAppAlias(command: string, options: SpawnOptions): boolean {
  const name = /\.exe$/i.test(command) ? command : `${command}.exe`;
  return candidates(name, options).some((file) => attempt(() => lstatSync(file).isSymbolicLink()));
}

/** The program that a script names in its #! line. */
function interpreterOf(file: string): string | undefined {
  const start = Buffer.alloc(FIRST_LINE_BYTES);
  const fd = openSync(file, 'r');
  try {
    return /^#![ \t]*([^ \t\n]+)/.exec(start.toString('utf8', 0, readSync(fd, start)))?.[1];
  } finally {
    closeSync(fd);
  }
}

/** The error code with which the system would refuse to start the command, as far as the files show. */
export function predictFailure(command: string, options: SpawnOptions): 'ENOENT' | 'EACCES' | undefined {
  if (!existsSync(folderOf(options))) return 'ENOENT';
  const file = findCommand(command, options);
  if (WINDOWS) return file || isAppAlias(command, options) ? undefined : 'ENOENT';
  if (!file) return namesFile(command, options) ? 'EACCES' : 'ENOENT';
  const interpreter = attempt(() => interpreterOf(file));
  return interpreter && !existsSync(resolve(folderOf(options), interpreter)) ? 'ENOENT' : undefined;
}
