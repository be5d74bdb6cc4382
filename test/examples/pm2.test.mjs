// The example service under real pm2, started as docs/services.md says.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { get } from 'node:http';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { processTable } from '../../dist/process/index.js';
import { host } from '../leases/support/host.mjs';
import { ROOT, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const CLIENTS = 16;

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Resolves with the status and body, with `left`, or with an error's code. Each request has its own connection. */
const ask = (port, text, leavesAfterMs) =>
  new Promise((resolve) => {
    const signal = leavesAfterMs === null ? undefined : AbortSignal.timeout(leavesAfterMs);
    const failed = (error) => resolve(signal?.aborted ? 'left' : error.code);
    get({ host: '127.0.0.1', port, path: `/?${text}`, agent: false, signal }, async (response) => {
      await response.toArray().then((body) => resolve(`${response.statusCode} ${body.join('')}`), failed);
    }).on('error', failed);
  });

test('500 requests, with disconnects and a reload, get only 200 and 429', { timeout: 600_000 }, async (context) => {
  const program = needProgram(context, 'pm2', "npm's pm2");
  const { leases, waiters } = await host();
  const [port, PM2_HOME] = [await freePort(), scratch()];
  // The last two keep pm2 from asking its makers for a newer version.
  const env = { PM2_HOME, PORT: port, PM2_DISCRETE_MODE: 'true', PM2_DISABLE_VERSION_CHECK: 'true' };
  const pm2 = async (...args) => {
    const { status, stdout, stderr } = await start(program, args, { env }).ended;
    expect(status, stdout + stderr).toBe(0);
    return stdout;
  };
  const workers = async () => JSON.parse(await pm2('jlist')).map(({ pid }) => pid);
  onTestFinished(() => pm2('kill'));
  const [, line] = /^pm2 (start .*)$/m.exec(readFileSync(join(ROOT, 'docs/services.md'), 'utf8'));
  await pm2(...line.replace('server.mjs', 'examples/service/server.mjs').split(' '));
  await expect.poll(() => ask(port, 'up', null)).toBe('200 UP\n');
  const before = await workers();

  const leaving = fc.noBias(fc.option(fc.integer({ min: 1, max: 900 }), { freq: 2 }));
  const plans = fc.sample(leaving, { seed: Number(process.env.VRAMKIT_TEST_SEED ?? 1), numRuns: 500 });
  const answers = [];
  let reloaded;
  async function send() {
    while (plans.length > 0) {
      if (plans.length === 300) reloaded = pm2('reload', 'all');
      const answer = await ask(port, 'x', plans.pop());
      answers.push(answer);
      if (answer === '429 ') await sleep(200);
    }
  }
  await Promise.all(Array.from({ length: CLIENTS }, send));
  await reloaded;

  expect([answers.length, new Set(answers)]).toEqual([500, new Set(['200 X\n', '429 ', 'left'])]);
  expect([before.length, (await workers()).filter((pid) => !before.includes(pid)).length]).toEqual([2, 2]);
  await leases().toEqual([]);
  await waiters().toEqual([]);
  await pm2('kill');
  const remaining = (table = processTable()) =>
    table.pids().filter((pid) => table.variable(pid, 'PM2_HOME') === PM2_HOME);
  await expect.poll(() => remaining()).toEqual([]);
});
