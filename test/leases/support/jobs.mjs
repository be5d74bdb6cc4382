// Real processes that take their memory when a test says so, and report what happens to them.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { identify, isRunning } from '../../../dist/process/index.js';
import { vramkit } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

export const run = (flags, command, options) => vramkit(['run', ...flags, '--', ...command], options);

export const quoted = (words) => words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');

const WORKER = `
  const [folder, size, ...ignored] = process.argv.slice(1);
  const fs = require('node:fs');
  const note = (text) => fs.appendFileSync(folder + '/log', text + '\\n');
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(name, () => { note(name); if (!ignored.includes(name)) process.exit(0); });
  let loaded = false;
  setInterval(() => {
    if (!fs.existsSync(folder) || fs.existsSync(folder + '/end')) process.exit(0);
    if (loaded || !fs.existsSync(folder + '/load')) return;
    loaded = true;
    try { require('vramkit/testing').allocate(size); note('loaded'); } catch (error) { note(error.code); }
  }, 10);
  note(process.pid);`;

/** A program that is slow to load. It is told what to do through files, so it may be started in any way. */
export function worker(size, { ignores = [] } = {}) {
  const folder = scratch();
  const log = () =>
    (existsSync(join(folder, 'log')) ? readFileSync(join(folder, 'log'), 'utf8') : '').split('\n').slice(0, -1);
  let id;
  onTestFinished(() => void (id && isRunning(id) && process.kill(id.pid, 'SIGKILL')));
  return {
    command: [process.execPath, '-e', WORKER, folder, size, ...ignores],
    /** What has happened to it since it started. */
    events: () => log().slice(1),
    isRunning: () => isRunning(id),
    async started() {
      await expect.poll(() => log().length).toBeGreaterThan(0);
      id = identify(Number(log()[0]));
      return id.pid;
    },
    /** Resolves with `loaded`, or with the error's code. */
    async load() {
      writeFileSync(join(folder, 'load'), '');
      const outcome = () => log().find((line) => /loaded|OUT_OF_MEMORY/.test(line));
      await expect.poll(outcome).toBeDefined();
      return outcome();
    },
    end: () => writeFileSync(join(folder, 'end'), ''),
  };
}
