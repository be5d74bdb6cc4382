import { spawn } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/**
 * Starts a program in the project's root, where `require('vramkit')` finds the build. `env` adds to ours. The child
 * gains `output` ({ stdout, stderr } so far), `ended` (a promise of { status, signal, stdout, stderr }) and
 * `says(pattern)`, and is killed when the test ends.
 */
export function start(command, args, { env, ...options } = {}) {
  const child = spawn(command, args, { cwd: ROOT, env: { ...process.env, ...env }, ...options });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) {
    child[name]?.setEncoding('utf8').on('data', (text) => {
      output[name] += text;
    });
  }
  const ended = new Promise((resolve, reject) => {
    child.once('error', reject).once('close', (status, signal) => resolve({ status, signal, ...output }));
  });
  const says = (pattern) => expect.poll(() => output.stdout + output.stderr).toMatch(pattern);
  onTestFinished(() => void child.kill('SIGKILL'));
  return Object.assign(child, { output, ended, says });
}

/** Starts the built `vramkit` command. */
export const vramkit = (args, options) => start(process.execPath, [CLI, ...args], options);

/** Starts Node on a piece of CommonJS source. */
export const node = (source, options) => start(process.execPath, ['-e', source], options);
