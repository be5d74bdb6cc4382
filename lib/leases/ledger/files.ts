// Calls that are safe in a folder that other users write to.
import { closeSync, constants, fchmodSync, openSync, renameSync, unlinkSync } from 'node:fs';
import { codeOf } from '../../errors';
import type { Addon } from '../../native';
import { newId } from '../model/id';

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

/** The pauses between tries while another program, such as a virus scanner on Windows, keeps a file to itself. */
const BUSY_PAUSES_MS = [1, 10, 40, 150, 300];

/** `to` must be a name that is not in use: Windows does not replace a file that anyone has open. */
export function renamePatiently(from: string, to: string): void {
  for (const pauseMs of BUSY_PAUSES_MS) {
    try {
      return void renameSync(from, to);
    } catch (error) {
      if (codeOf(error) !== 'EBUSY') throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pauseMs);
    }
  }
  renameSync(from, to);
}

/**
 * Removes a file that others may have open, and returns false where `tryRemove` would. On Windows such a file can keep
 * its name until the last of them closes it, and nobody can open or reuse that name. So it first gets a name of no use.
 */
export function discard(path: string): boolean {
  const gone = `${path}.${newId()}.gone`;
  try {
    renameSync(path, gone);
  } catch {
    return tryRemove(path); // a full disk may have no room for the new name
  }
  tryRemove(gone);
  return true;
}
