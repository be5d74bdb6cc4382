// `npm start`: the main job, on this machine's cards if it has any. `npm start -- ARGS` runs `vramkit ARGS` instead.
import { spawnSync } from 'node:child_process';
import { createRequire } from 'node:module';
import { inRoot } from './staleness.mjs';

const CLI = inRoot('dist/cli/main.js');
const { snapshot } = createRequire(import.meta.url)(inRoot('dist/index.js'));

if ((await snapshot()).devices.length === 0) {
  console.error('No NVIDIA GPU was found, so this runs on two simulated cards.\n');
  process.env.VRAMKIT_SIMULATE = '2x24G';
}

const given = process.argv.slice(2);
if (given.length === 0) console.error('$ vramkit run --vram 1G -- vramkit status');
const args =
  given.length > 0 ? given : ['run', '--vram', '1G', '--label', 'first job', '--', process.execPath, CLI, 'status'];
process.exitCode = spawnSync(process.execPath, [CLI, ...args], { stdio: 'inherit' }).status ?? 1;
