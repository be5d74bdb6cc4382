// File operations that are safe in a folder that other users can write to.
import { closeSync, constants, fchmodSync, openSync, renameSync, unlinkSync } from 'node:fs';
import { codeOf } from '../../errors';
import type { Addon } from '../../native';
import { newId } from '../model/id';

export type Locks = Pick<Addon, 'tryLock' | 'unlock'>;

/** Opens a file without following a symbolic link, and without blocking if the path is a named pipe. */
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

/** Deletes a file. Returns false if the file was already gone, or belongs to another user. */
export function tryRemove(path: string): boolean {
  try {
    unlinkSync(path);
    return true;
  } catch {
    return false;
  }
}

/** The pauses between tries while another program, such as a virus scanner on Windows, has a file open exclusively. */
const BUSY_PAUSES_MS = [1, 10, 40, 150, 300];

/**
 * Renames a file, and retries while it is busy. `to` must not exist, because Windows cannot replace a file that is
 * open.
 */
export function renameWithRetries(from: string, to: string): void {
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
 * Deletes a file that other processes may have open, and returns false if it cannot. On Windows, such a file can keep
 * its name until they have all closed it, and meanwhile nobody can open or reuse that name. So we first rename the file
 * to a unique name.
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
