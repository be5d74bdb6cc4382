import { createHash } from 'node:crypto';

/** The key of a job that was given none. `folder` is absolute. */
export function keyOf(command: string, args: readonly string[], folder: string): string {
  return createHash('sha256')
    .update(JSON.stringify([command, args, folder]))
    .digest('hex')
    .slice(0, 16);
}
