// Calls that are safe in a folder that other users write to.
import { closeSync, constants, fchmodSync, openSync, unlinkSync } from 'node:fs';
import type { Addon } from '../../native';

export type Locks = Pick<Addon, 'tryLock' | 'unlock'>;

/** Follows no link, and does not wait for the other end of a pipe. */
export function openToRead(path: string): number {
  return openSync(path, constants.O_RDONLY | (constants.O_NOFOLLOW ?? 0) | (constants.O_NONBLOCK ?? 0));
}

/** Creates a file that all users can read, whatever the umask. Returns it open for writing. */
export function createReadable(path: string): number {
  const fd = openSync(path, 'wx', 0o644);
  try {
    fchmodSync(fd, 0o644);
  } catch (error) {
    closeSync(fd);
    throw error;
  }
  return fd;
}

/** False if it was gone already, or is another user's to remove. */
export function tryRemove(path: string): boolean {
  try {
    unlinkSync(path);
    return true;
  } catch {
    return false;
  }
}
