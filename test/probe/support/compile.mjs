import { execFileSync } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

const CACHE = fileURLToPath(new URL('../../../.cache/test-programs', import.meta.url));

/** Compiles one C or C++ file, once for each text and set of flags, and returns the result's path. */
export function compile(sourceUrl, flags, { compiler, suffix = '' } = {}) {
  const source = fileURLToPath(sourceUrl);
  const digest = createHash('sha256').update(readFileSync(source)).update(flags.join('\0')).digest('hex');
  const output = join(CACHE, `${basename(source, extname(source))}-${digest.slice(0, 12)}${suffix}`);
  if (!existsSync(output)) {
    mkdirSync(CACHE, { recursive: true });
    // Test files run side by side.
    const draft = `${output}.${randomUUID()}${suffix}`;
    execFileSync(compiler ?? (source.endsWith('.c') ? 'cc' : 'c++'), ['-O1', '-o', draft, source, ...flags]);
    renameSync(draft, output);
  }
  return output;
}
