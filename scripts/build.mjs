// Builds the addon and dist/, each only if its sources have changed.
import { compileAddon } from './compile-addon.js';
import { compileTypeScript } from './compile-typescript.mjs';
import { isStale } from './staleness.mjs';

if (isStale('build/Release/vramkit.node', ['native', 'binding.gyp'])) {
  console.error('Compiling the addon');
  const failure = compileAddon();
  if (failure) {
    console.error(`${failure}\nThe addon needs a C++17 compiler, make and Python 3.`);
    process.exit(1);
  }
}

compileTypeScript();
