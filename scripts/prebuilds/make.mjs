// `npm run prebuilds [-- TARGET...]`: cross-builds whichever prebuilds are missing or stale.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import nodeApi from 'node-api-headers';
import prebuildify from 'prebuildify';
import { findNodeDir } from '../compile-addon.js';
import { inRoot } from '../staleness.mjs';
import { sourcesDigest, stamp, stateOf, TARGETS } from './targets.mjs';

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** A copy of the sources, so that build/ stays this machine's own. */
function stage(name) {
  const folder = inRoot(`.cache/prebuilds/${name}`);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  for (const path of ['binding.gyp', 'native', 'scripts/prebuilds']) {
    cpSync(inRoot(path), join(folder, path), { recursive: true });
  }
  const functions = Object.values(nodeApi.symbols.v8).flat();
  const imports = functions.map((name) => `IMPORT(${name})\n`).join('');
  writeFileSync(join(folder, 'scripts/prebuilds/node_api_functions.inc'), imports);
  return folder;
}

async function make(name) {
  const [platform, arch] = name.split('-');
  const { compiler, licences } = TARGETS[name];
  const digest = sourcesDigest();
  Object.assign(process.env, {
    CXX: compiler,
    CXXFLAGS: '-g0',
    LDFLAGS: '-s',
    GYP_DEFINES: `target_os=${platform === 'win32' ? 'win' : platform}`,
  });
  rmSync(inRoot(`prebuilds/${name}`), { recursive: true, force: true });
  await promisify(prebuildify)({
    name: 'vramkit',
    cwd: stage(name),
    out: inRoot('.'),
    platform,
    arch,
    napi: true,
    targets: [process.versions.node],
    libc: 'glibc',
    tagLibc: platform === 'linux',
  });
  if (licences) cpSync(licences, inRoot(`prebuilds/${name}/runtime-licences.txt`));
  stamp(name, digest);
}

const asked = process.argv.slice(2);
const known = Object.keys(TARGETS);
const unknown = asked.find((name) => !known.includes(name));
if (unknown) fail(`There is no prebuild named "${unknown}". Choose from ${known.join(', ')}.`);

const due = (asked.length > 0 ? asked : known).filter((name) => stateOf(name) !== 'fresh');
for (const name of due) {
  const { compiler, needs } = TARGETS[name];
  const [program] = compiler.split(' ');
  if (process.platform !== 'linux' || spawnSync(program, ['--version']).error) {
    fail(`${name} is built on Linux, with ${needs} on PATH. See prebuilds/README.md.`);
  }
}

const nodeDir = findNodeDir();
Object.assign(process.env, { JOBS: 'max', npm_config_loglevel: 'error' }, nodeDir && { npm_config_nodedir: nodeDir });
for (const name of due) {
  console.error(`Building ${name}`);
  await make(name).catch((error) => fail(`${name} did not build: ${error.message}`));
}
console.error(`Up to date: ${known.filter((name) => stateOf(name) === 'fresh').join(', ')}`);
