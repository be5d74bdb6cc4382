// Builds the addon and dist/, each only if its sources have changed.
import { spawnSync } from 'node:child_process';
import { chmodSync, rmSync } from 'node:fs';
import { compileAddon } from './compile-addon.js';
import { inRoot, isStale } from './staleness.mjs';

if (isStale('build/Release/vramkit.node', ['native', 'binding.gyp'])) {
  console.error('Compiling the addon');
  const failure = compileAddon();
  if (failure) {
    console.error(`${failure}\nThe addon needs a C++17 compiler, make and Python 3.`);
    process.exit(1);
  }
}

if (isStale('dist/cli/main.js', ['lib', 'tsconfig.json'])) {
  console.error('Compiling the TypeScript');
  rmSync(inRoot('dist'), { recursive: true, force: true });
  const tsc = [inRoot('node_modules/typescript/bin/tsc'), '--project', inRoot('.'), '--noEmitOnError'];
  if (spawnSync(process.execPath, tsc, { stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
  chmodSync(inRoot('dist/cli/main.js'), 0o755);
}
