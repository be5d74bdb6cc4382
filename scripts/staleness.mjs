import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const inRoot = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

function lastChange(path) {
  const stats = statSync(path);
  const inside = stats.isDirectory() ? readdirSync(path).map((name) => lastChange(join(path, name))) : [];
  return Math.max(stats.mtimeMs, ...inside);
}

/** Whether `output` is missing, or older than anything in `inputs`. Paths are relative to the project. */
export function isStale(output, inputs) {
  const builtAt = statSync(inRoot(output), { throwIfNoEntry: false })?.mtimeMs ?? -Infinity;
  return inputs.some((input) => lastChange(inRoot(input)) > builtAt);
}
