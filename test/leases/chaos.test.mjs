// 32 client processes take leases for jobs that allocate slowly, while wrappers, jobs and waiters are killed.
import { once } from 'node:events';
import { chmodSync, copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compile } from '../probe/support/compile.mjs';
import { start } from '../support/children.mjs';
import { IS_NIGHTLY } from '../support/nightly.mjs';
import { host } from './support/host.mjs';
import { asUser, inPidNamespace, publicCopy } from './support/strangers.mjs';

const CLIENTS = 32;
/** These start a `vramkit run` for each job. The others are services with a pool. */
const SHELL_CLIENTS = 2;
/** A thousand take minutes on a small machine, so only `test:nightly` takes that many. */
const LEASES = IS_NIGHTLY ? 1000 : 150;
const LEASES_PER_KILL = 15;

const SERVICE = `
  require('vramkit').GpuPool.create({ scope: process.argv[1], indices: true, backfillMs: 300, pollIntervalMs: 5000 }).then(async (pool) => {
    for await (const line of require('node:readline').createInterface(process.stdin)) {
      const { vram, priority, command } = JSON.parse(line);
      const job = await pool.spawn({ vram, priority }, command[0], command.slice(1), { stdio: 'ignore' });
      console.error('starting');
      await require('node:events').once(job, 'exit');
      console.error('ended');
    }
  });`;

function script(seed) {
  const below = (limit) => fc.noBias(fc.nat(limit - 1));
  const job = fc.record({
    sizeMiB: below(11_000),
    priority: below(20),
    pauseMs: below(25),
    dies: below(10),
    diesAtMs: below(60),
    victim: below(1000),
  });
  return fc.sample(job, { seed, numRuns: 2 * LEASES + CLIENTS });
}

/** `launch(number)` gives the words before Node's, and the spawn options, for that client. */
async function chaos({ seed, faults, scope = 'host', leases = LEASES, launch = () => [[], {}] }) {
  const { pool, leases: leasesLeft } = await host('2x24G', faults);
  const folder = publicCopy();
  const [program, log] = [join(folder, 'job'), join(folder, 'log')];
  copyFileSync(compile(new URL('support/chaos-job.cc', import.meta.url), ['-ldl']), program);
  writeFileSync(log, '');
  chmodSync(log, 0o666);
  chmodSync(program, 0o755);

  const jobs = script(seed);
  const clients = new Set();
  const tally = { granted: 0, killedHolders: 0, killedWaiters: 0, unexpected: [] };

  async function killSomeone({ victim, diesAtMs }) {
    await sleep(diesAtMs / 2);
    const candidates = [...clients].filter(({ holds }) => holds === (victim % 2 === 0));
    const client = candidates[victim % candidates.length];
    if (client?.child.kill('SIGKILL')) tally[client.holds ? 'killedHolders' : 'killedWaiters']++;
  }

  function open(number, args) {
    const [before, options] = launch(number);
    const [command, ...rest] = [...before, process.execPath, ...args];
    const child = start(command, rest, { cwd: folder, stdio: ['pipe', 'ignore', 'pipe'], ...options });
    child.stdin.on('error', () => {});
    const client = { child, holds: false, lines: createInterface(child.stderr)[Symbol.asyncIterator]() };
    clients.add(client);
    child.once('exit', () => clients.delete(client));
    return client;
  }

  /** False if the client died before its job ended. */
  async function follow(client, job) {
    for (let line = await client.lines.next(); !line.done; line = await client.lines.next()) {
      client.holds = /^(vramkit: )?starting/.test(line.value);
      if (client.holds && ++tally.granted % LEASES_PER_KILL === 0) killSomeone(job);
      if (/^(vramkit: )?ended/.test(line.value)) return true;
      if (!client.holds && !line.value.startsWith('vramkit: waiting')) tally.unexpected.push(line.value);
    }
    return false;
  }

  async function work(number) {
    let service;
    while (tally.granted < leases) {
      const job = jobs.pop();
      const vram = `${job.sizeMiB + 1024}M`;
      const priority = job.priority === 0 ? 1 : 0;
      const timing = [job.pauseMs + 5, job.dies === 0 ? job.diesAtMs + 1 : 0];
      const command = [
        program,
        join(folder, 'build/Release/vramkit_simulator.so'),
        log,
        job.sizeMiB + 1024,
        ...timing,
      ].map(String);
      if (number < SHELL_CLIENTS) {
        const flags = [
          '--vram',
          vram,
          '--priority',
          `${priority}`,
          '--scope',
          scope,
          '--indices',
          '--backfill',
          '300ms',
        ];
        await follow(open(number, ['dist/cli/main.js', 'run', ...flags, '--', ...command]), job);
      } else {
        service ??= open(number, ['-e', SERVICE, scope]);
        service.child.stdin.write(`${JSON.stringify({ vram, priority, command })}\n`);
        if (!(await follow(service, job))) service = undefined;
      }
    }
    service?.child.stdin.end();
  }

  await Promise.all(Array.from({ length: CLIENTS }, (_, number) => work(number)));
  await Promise.all([...clients].map(({ child }) => once(child, 'exit')));
  await leasesLeft().toEqual([]);
  expect((await pool.status()).waiting).toEqual([]);
  const count = (mark) => readFileSync(log, 'latin1').split(mark).length - 1;
  expect({ unexpected: tally.unexpected, broken: count('?') }).toEqual({ unexpected: [], broken: 0 });
  return { ...tally, outOfMemory: count('M'), finished: count('.') };
}

const TIMEOUT = { timeout: 600_000 };

test.for([
  ['memory is tied to processes', () => ({ seed: 1, faults: { returnLagMs: 20 } })],
  ['sizes per process are unknown', () => ({ seed: 2, faults: { unknownSizes: true, returnLagMs: 20 } })],
  ['the process list is empty', () => ({ seed: 3, faults: { hideProcesses: true, returnLagMs: 20 } })],
  [
    'the clients are two users',
    (context) => {
      const users = [asUser(context, 61001), asUser(context, 61002)];
      return { seed: 4, launch: (number) => [[], users[number % 2]] };
    },
  ],
  [
    'half the clients have a PID namespace each',
    (context) => {
      const unshare = ['unshare', ...inPidNamespace(context)];
      return { seed: 5, launch: (number) => [number % 2 ? unshare : [], {}] };
    },
  ],
])('no job runs out of memory where %s', TIMEOUT, async ([, setUp], context) => {
  const outcome = await chaos(setUp(context));
  expect(outcome.outOfMemory).toBe(0);
  expect(outcome.granted).toBeGreaterThanOrEqual(LEASES);
  expect(outcome.finished).toBeGreaterThan(0.8 * LEASES);
  expect(Math.min(outcome.killedHolders, outcome.killedWaiters)).toBeGreaterThan(LEASES / 200);
});

test('without shared reservations, jobs do run out', TIMEOUT, async () => {
  expect((await chaos({ seed: 1, scope: 'process', leases: 150 })).outOfMemory).toBeGreaterThan(0);
});
