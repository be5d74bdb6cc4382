// A model server is a job like any other, also behind a shell that does not `exec`.
import { describe, expect, test } from 'vitest';
import { ModelCache } from '../../dist/models/index.js';
import { host } from '../leases/support/host.mjs';
import { quoted, worker } from '../leases/support/jobs.mjs';

const front = (port) => [
  process.execPath,
  '-e',
  `require('http').createServer((_, r) => r.end()).listen(${port}, '127.0.0.1')`,
];

async function loaded(job, settings) {
  const { pool, leases } = await host();
  const cache = new ModelCache({ pool });
  const args = ({ port }) => ['-c', `${quoted(job.command)} & ${quoted(front(port))}; :`];
  cache.define('model', { vram: '4G', command: 'sh', args, ...settings });
  await cache.use('model', job.started);
  return { pool, cache, leases };
}

describe("a server's worker", () => {
  test('is killed when graceMs is over', async () => {
    const job = worker('1G', { ignores: ['SIGTERM'] });
    await (await loaded(job, { graceMs: 50 })).cache.close();
    expect(job.isRunning()).toBe(false);
  });

  test('has all of graceMs, though the shell has died', async () => {
    const job = worker('1G', { ignores: ['SIGTERM'] });
    const { cache, leases } = await loaded(job, { graceMs: 3_600_000 });
    const closed = cache.close();
    await expect.poll(job.events).toEqual(['SIGTERM']);
    expect(await job.load()).toBe('loaded');
    await leases().toEqual(['model']);
    job.end();
    await closed;
  });

  test.for(['with the cache', 'alone'])('ends when the pool is closed %s', async (how) => {
    const job = worker('1G');
    const { pool, cache, leases } = await loaded(job);
    await Promise.all([pool.close(), how !== 'alone' && cache.close()]);
    await leases().toEqual([]);
    expect([job.isRunning(), job.events()]).toEqual([false, ['SIGTERM']]);
  });
});
