import { expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { start } from '../support/children.mjs';

async function service(waitMs) {
  const machine = await host();
  const server = start(process.execPath, ['examples/http-service.mjs'], { env: { PORT: '0', WAIT_MS: waitMs } });
  await server.says(/:\d+\n/);
  return { ...machine, get: (query, options) => fetch(`${server.output.stdout.trim()}/?${query}`, options) };
}

test('it serves under a lease, and answers 503 when it has waited too long', async () => {
  const { pool, get } = await service('1000');
  expect(await (await get('vram=8G')).json()).toEqual({ gpu: 0, reservedBytes: 8 * 2 ** 30 });
  await pool.acquire({ vram: '20G' });
  const statuses = await Promise.all(['8G', '80G', 'lots'].map(async (size) => (await get(`vram=${size}`)).status));
  expect(statuses).toEqual([503, 413, 400]);
});

test('a client that leaves gives up its place', async () => {
  const { pool, get, waiters } = await service('Infinity');
  await pool.acquire();
  const leave = new AbortController();
  get('vram=8G', { signal: leave.signal }).catch(() => {});
  await waiters().toEqual(['http request']);
  leave.abort();
  await waiters().toEqual([]);
});
