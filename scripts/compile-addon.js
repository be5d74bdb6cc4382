const { spawnSync } = require('node:child_process');
const { existsSync } = require('node:fs');
const { dirname, join } = require('node:path');

const ROOT = join(__dirname, '..');

function findNodeGyp() {
  try {
    return require.resolve('node-gyp/bin/node-gyp.js');
  } catch {
    // The package manager's own copy during an install, or else that of the npm which came with this Node.
    const inNpm = ['../lib', '.'].map((lib) =>
      join(dirname(process.execPath), lib, 'node_modules/npm/node_modules/node-gyp/bin/node-gyp.js'),
    );
    return [process.env.npm_config_node_gyp, ...inNpm].find((path) => path && existsSync(path));
  }
}

/** Where this Node's headers are. Most builds of Node come with them, and then nothing has to be downloaded. */
function findNodeDir() {
  const prefix = dirname(dirname(process.execPath));
  return existsSync(join(prefix, 'include/node/node_api.h')) ? prefix : undefined;
}
exports.findNodeDir = findNodeDir;

/** Compiles the addon and the simulator into build/Release. Returns null, or what the compiler said when it failed. */
exports.compileAddon = function compileAddon() {
  const nodeGyp = findNodeGyp();
  if (!nodeGyp) return 'node-gyp was not found';
  const nodeDir = findNodeDir();
  const headers = nodeDir ? [`--nodedir=${nodeDir}`] : [];
  const { status, stdout, stderr, error } = spawnSync(process.execPath, [nodeGyp, 'rebuild', '-j', 'max', ...headers], {
    cwd: ROOT,
    encoding: 'utf8',
  });
  return status === 0 ? null : (error?.message ?? stdout + stderr);
};
