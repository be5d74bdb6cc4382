import { posix, win32 } from 'node:path';

// The path is the worker's, so its own form says which system it belongs to, not the system that we run on.
const WINDOWS_PATH = /^([a-z]:([\\/]|$)|\\\\)/i;

/** With `..` resolved and one closing slash, so that a prefix is always whole segments. */
function comparable(path: string): string {
  if (!WINDOWS_PATH.test(path)) return posix.normalize(`${path}/`);
  return win32.normalize(`${path}\\`).toLowerCase();
}

/** Whether a folder is `root` or lies inside it. Only the names are compared: no disk is read. */
export function isUnder(folder: string, root: string): boolean {
  return comparable(folder).startsWith(comparable(root));
}
