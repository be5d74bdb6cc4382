import { createHash } from 'node:crypto';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

function absolute(folder: string | URL): string {
  try {
    return resolve(folder instanceof URL ? fileURLToPath(folder) : folder);
  } catch {
    return String(folder); // a job may start in a folder that has been removed
  }
}

/** The key of a job that was given none. */
export function keyOf(command: string, args: readonly string[], folder: string | URL = '.'): string {
  return createHash('sha256')
    .update(JSON.stringify([command, args, absolute(folder)]))
    .digest('hex')
    .slice(0, 16);
}
