import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { inRoot, isStale } from './staleness.mjs';

export const TSC = inRoot('node_modules/typescript/bin/tsc');

/** Builds dist/, one file for each source, if the sources have changed. Ends the process if they do not compile. */
export function compileTypeScript() {
  if (
    !isStale('dist/cli/main.js', ['lib', 'tsconfig.json', 'scripts/compile-typescript.mjs', 'scripts/bundle-run.mjs'])
  )
    return;
  console.error('Compiling the TypeScript');
  rmSync(inRoot('dist'), { recursive: true, force: true });
  for (const args of [[TSC, '--project', inRoot('.'), '--noEmitOnError'], [inRoot('scripts/bundle-run.mjs')]])
    if (spawnSync(process.execPath, args, { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
  chmodSync(inRoot('dist/cli/main.js'), 0o755);
}
