// Runs on an install in a clone or from a git URL, neither of which has dist/.
import { existsSync } from 'node:fs';
import { compileTypeScript, TSC } from './compile-typescript.mjs';

if (existsSync(TSC)) compileTypeScript();
else console.error('vramkit: TypeScript is not installed, so dist/ was not built. Run `npm install --include=dev`.');
