// The folder that the processes of a host share.
import { chmodSync, existsSync, lstatSync, mkdirSync, mkdtempSync, renameSync, rmdirSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';

/** `VRAMKIT_STATE_DIR`, or a place that every user can reach. `TMPDIR` differs between users, and systemd hides /tmp. */
export function stateFolder(): string {
  const chosen = process.env.VRAMKIT_STATE_DIR;
  if (chosen) return resolve(chosen);
  if (process.platform === 'win32') return join(process.env.ProgramData ?? 'C:\\ProgramData', 'vramkit');
  return existsSync('/dev/shm') ? '/dev/shm/vramkit' : '/tmp/vramkit';
}

/** Makes a folder in which, as in /tmp, anyone may create files and only their owner may remove them. */
export function ensureSharedFolder(path: string): void {
  if (!lstatSync(path, { throwIfNoEntry: false })) create(path);
  // Only a path that the user named may be a link: anyone can plant one in a shared place.
  const named = process.env.VRAMKIT_STATE_DIR && path === stateFolder();
  if (!(named ? statSync : lstatSync)(path).isDirectory()) throw new Error(`${path} is not a folder`);
}

// The mode is set before the folder gets its name, so that neither a umask nor a kill can shut other users out.
function create(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  const draft = mkdtempSync(`${path}.`);
  try {
    chmodSync(draft, 0o1777);
    renameSync(draft, path);
  } catch (error) {
    rmdirSync(draft);
    if (!existsSync(path)) throw error;
  }
}
