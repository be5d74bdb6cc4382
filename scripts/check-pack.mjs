// Runs before packing. A stale prebuild is never packed; with --release, none may be missing either.
import { existsSync } from 'node:fs';
import { TSC } from './compile-typescript.mjs';
import { stateOf, TARGETS } from './prebuilds/targets.mjs';

function refuse(message) {
  console.error(`Not packed: ${message}`);
  process.exit(1);
}

if (!existsSync(TSC)) refuse('dist/ cannot be built without the development packages. Run `npm ci`.');

const thoseThatAre = (state) =>
  Object.keys(TARGETS)
    .filter((name) => stateOf(name) === state)
    .join(', ');
const [stale, missing] = [thoseThatAre('stale'), thoseThatAre('missing')];

if (stale) refuse(`stale prebuilds for ${stale}. Run \`npm run prebuilds\`, or delete their folders.`);
if (missing && process.argv.includes('--release')) refuse(`no prebuilds for ${missing}. Run \`npm run prebuilds\`.`);
if (missing) console.error(`No prebuilds for ${missing}: an install of this tarball compiles the addon there.`);
