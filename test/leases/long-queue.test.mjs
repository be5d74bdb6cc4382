// Hundreds of waiters, and the limit of ten thousand.
import { once } from 'node:events';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { host } from './support/host.mjs';

test('500 waiters from five processes drain by priority, then arrival', async () => {
  const { pool } = await host();
  const log = join(scratch(), 'log');
  const blocker = await pool.acquire();
  const source = `require('vramkit').GpuPool.create().then(async (pool) => {
      for await (const line of require('node:readline').createInterface(process.stdin)) {
        pool.use({ priority: line % 3 }, () => require('node:fs').appendFileSync(${JSON.stringify(log)}, line + ' '));
        setTimeout(() => process.send('queued'), 2); // arrival is told to the millisecond
      }
    });`;
  const clients = Array.from({ length: 5 }, () => node(source, { stdio: ['pipe', 'pipe', 'pipe', 'ipc'] }));
  const numbers = Array.from({ length: 500 }, (_, number) => number);
  for (const number of numbers) {
    clients[number % 5].stdin.write(`${number}\n`);
    await once(clients[number % 5], 'message');
  }
  expect((await pool.status()).waiting).toHaveLength(500);
  for (const each of clients) each.stdin.end();
  await blocker.release();
  await Promise.all(clients.map(({ ended }) => ended));
  expect(fs.readFileSync(log, 'utf8').trim().split(' ').map(Number)).toEqual(
    numbers.toSorted((a, b) => (b % 3) - (a % 3)),
  );
});

test('the 10,001st waiter is refused at once, in this pool or another', async () => {
  const { pool } = await host();
  await pool.acquire();
  for (let count = 0; count < 10_000; count++) pool.acquire().catch(() => {});
  await expect(pool.acquire()).rejects.toMatchObject({ code: 'QUEUE_FULL' });
  expect(await vramkit(['run', '--', 'true']).ended).toMatchObject({
    status: 125,
    stderr: expect.stringContaining('QUEUE_FULL'),
  });
});
