// All that a fresh clone needs before `npm start`, `npm test` or `npm run bench`.
import { spawnSync } from 'node:child_process';
import { inRoot, isStale } from './staleness.mjs';

if (isStale('node_modules/.package-lock.json', ['package-lock.json'])) {
  const install = 'npm ci --include=dev --ignore-scripts --no-audit --no-fund';
  if (spawnSync(install, { cwd: inRoot('.'), shell: true, stdio: ['ignore', 2, 2] }).status !== 0) process.exit(1);
}
await import('./build.mjs');
