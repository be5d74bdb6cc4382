import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import { VramkitError } from '../../errors';
import { prepareOutput } from '../../leak/files/output-file';
import type { Flags } from './flags';

/** Makes sure before a long run that each file can be written, and that none would replace another or the input. */
export function checkOutputs(flags: Flags): void {
  const taken = new Map<string, string>();
  for (const name of ['from', 'record', 'junit', 'html'] as const) {
    const path = flags[name];
    if (path === undefined) continue;
    if (name === 'junit' || name === 'html') prepareOutput(path, `--${name}`);
    const identity = identityOf(path);
    const other = taken.get(identity);
    if (other) throw new VramkitError('INVALID_OPTION', `--${other} and --${name} name the same file, ${path}`);
    taken.set(identity, name);
  }
}

/** The same for two names of one file. */
function identityOf(path: string): string {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    return `${dev}:${ino}`;
  } catch {
    return resolve(path);
  }
}
