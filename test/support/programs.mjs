import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Skips the test with a note when something that it needs is missing. In CI, which installs everything, it fails. */
export function need(context, present, note) {
  if (present) return present;
  if (process.env.CI) throw new Error(`CI must provide this: ${note}`);
  return context.skip(note);
}

/** The path of a program on PATH, or undefined. */
export function findProgram(name) {
  const file = process.platform === 'win32' ? `${name}.exe` : name;
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, file))
    .find((path) => existsSync(path));
}

/** The path of an outside program that the test needs. `from` says where a user gets it. */
export const needProgram = (context, name, from) => need(context, findProgram(name), `needs ${name} on PATH (${from})`);
