// Where the preloaded library is.
import { chmodSync, existsSync, lstatSync, mkdirSync, readlinkSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { codeOf, messageOf, VramkitError } from '../errors';
import { ADDON_REMEDY, native } from '../native';

export const LIBRARY_NAME = 'vramkit_limit.so';

/** Beside the addon; null if it is not there. */
export function libraryPath(): string | null {
  const loaded = native();
  const path = loaded.addon ? join(dirname(loaded.file), LIBRARY_NAME) : null;
  return path && existsSync(path) ? path : null;
}

/** A path that LD_PRELOAD can hold. The loader splits at spaces and colons, expands `$`, and knows no quoting. */
export function preloadablePath(): string {
  const path = libraryPath();
  if (path === null) throw new VramkitError('LIMIT_UNAVAILABLE', `${LIBRARY_NAME} is missing. ${ADDON_REMEDY}`);
  if (!/[\s:$]/.test(path)) return path;
  try {
    return linkTo(path);
  } catch (cause) {
    const message = `LD_PRELOAD cannot hold the path ${path}, and a link to it cannot be made: ${messageOf(cause)}. Install vramkit at a path without spaces, colons or dollar signs.`;
    throw new VramkitError('LIMIT_UNAVAILABLE', message, { cause });
  }
}

function unlessThere(make: () => void): void {
  try {
    make();
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  }
}

// Not in the state folder, which may be another user's: who can replace the link can run code in the job.
function linkTo(path: string): string {
  const uid = process.geteuid?.();
  const folder = `/tmp/vramkit-library-${uid}`;
  unlessThere(() => {
    mkdirSync(folder, 0o755);
    chmodSync(folder, 0o755);
  });
  const stats = lstatSync(folder);
  if (!stats.isDirectory() || stats.uid !== uid || stats.mode & 0o022)
    throw new Error(`${folder} is not this user's alone`);

  const { createHash } = require('node:crypto') as typeof import('node:crypto');
  const link = join(folder, `${createHash('sha256').update(path).digest('hex').slice(0, 16)}-${LIBRARY_NAME}`);
  unlessThere(() => symlinkSync(path, link));
  if (readlinkSync(link) !== path) throw new Error(`${link} leads elsewhere`);
  return link;
}
