// What the scenarios share. They need nothing but Node, so they run wherever it does, and each ends by printing "passed".
const { spawn } = require('node:child_process');
const { mkdtempSync, rmSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { dirname, join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const ROOT = dirname(require.resolve('vramkit/package.json'));
const CLI = join(ROOT, 'dist/cli/main.js');
const PATIENCE_MS = 90_000;
const children = [];

/** Starts this Node. The child gains `output`, both streams so far, and `ended`, a promise of its status. */
function node(args, env) {
  const child = spawn(process.execPath, args, { cwd: ROOT, env: { ...process.env, ...env } });
  child.output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => {
      child.output += text;
    });
  }
  child.ended = new Promise((resolve) => child.once('close', resolve));
  children.push(child);
  return child;
}

/** Resolves with the first truthy result of `look`. */
async function until(look) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`never true: ${look}`);
}

/** Runs `play(folder)` with one simulated 24 GiB card, and a ledger in a folder whose name is not plain. */
async function scenario(play) {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit é 日本 '));
  Object.assign(process.env, { VRAMKIT_SIMULATE: '24G', VRAMKIT_STATE_DIR: join(folder, 'state') });
  try {
    await play(folder);
    console.log('passed');
  } catch (error) {
    console.log(error, ...children.map(({ output }, index) => `\nchild ${index} said: ${output}`));
    process.exitCode = 1;
  }
  for (const child of children) child.kill('SIGKILL');
  try {
    rmSync(folder, { recursive: true });
  } catch {} // Windows keeps a file that is mapped
  // A scenario that has failed may have left a job that would keep this process alive.
  if (process.exitCode) process.exit();
}

module.exports = { GiB: 2 ** 30, node, scenario, until, vramkit: (args, env) => node([CLI, ...args], env) };
