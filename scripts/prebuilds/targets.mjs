// Which prebuilds there are, and whether those on disk were made from today's sources.
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { inRoot } from '../staleness.mjs';

const linux = (processor) => ({
  compiler: `zig c++ -target ${processor}-linux-gnu.2.17`,
  needs: 'zig 0.15 (conda-forge has it)',
  // The libc tag keeps a musl system from loading a glibc build.
  files: ['vramkit.glibc.node', 'vramkit_simulator.so', 'vramkit_limit.so'],
});

/** By folder name. */
export const TARGETS = {
  'linux-x64': linux('x86_64'),
  'linux-arm64': linux('aarch64'),
  // zig can build this too, but first spends minutes on compiling MinGW's runtime.
  'win32-x64': {
    compiler: 'x86_64-w64-mingw32-g++-posix',
    needs: "Debian's or Ubuntu's g++-mingw-w64-x86-64-posix",
    files: ['vramkit.node', 'vramkit_simulator.dll', 'runtime-licences.txt'],
    // The runtime is linked in, and its terms ask for this.
    licences: '/usr/share/doc/mingw-w64-common/copyright',
  },
};

const INPUTS = ['binding.gyp', 'native', 'scripts/prebuilds', 'node_modules/node-addon-api/package.json'];

function filesIn(path) {
  if (!statSync(inRoot(path)).isDirectory()) return [path];
  return readdirSync(inRoot(path))
    .sort()
    .flatMap((name) => filesIn(`${path}/${name}`));
}

/** By content, since neither git nor a CI artifact keeps a file's time. */
export function sourcesDigest() {
  const hash = createHash('sha256');
  for (const path of INPUTS.flatMap(filesIn)) hash.update(`${path}\0`).update(readFileSync(inRoot(path)));
  return hash.digest('hex');
}

const stampOf = (name) => inRoot(`prebuilds/${name}/sources.sha256`);

export const stamp = (name, digest) => writeFileSync(stampOf(name), `${digest}\n`);

/** `fresh`, `stale`, or `missing` when there is nothing of it. One that is only partly there is stale. */
export function stateOf(name) {
  const paths = [stampOf(name), ...TARGETS[name].files.map((file) => inRoot(`prebuilds/${name}/${file}`))];
  if (!paths.some(existsSync)) return 'missing';
  return paths.every(existsSync) && readFileSync(stampOf(name), 'utf8').trim() === sourcesDigest() ? 'fresh' : 'stale';
}
