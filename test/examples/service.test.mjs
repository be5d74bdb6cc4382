import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { ROOT, start } from '../support/children.mjs';

async function service() {
  const machine = await host();
  const server = start(process.execPath, ['examples/service/server.mjs'], { env: { PORT: '0' } });
  await server.says(/:\d+\n/);
  const url = server.output.stdout.trim();
  return { ...machine, server, get: (path, options) => fetch(url + path, options) };
}

test('its own unit test passes', async () => {
  const { status, stdout } = await start(process.execPath, ['--test', 'examples/service/app.test.mjs']).ended;
  expect([status, stdout]).toEqual([0, expect.stringMatching(/pass 1\b/)]);
});

test.for(['app', 'server', 'app.test'])('the manual shows %s.mjs as it is', (name) => {
  const source = readFileSync(join(ROOT, `examples/service/${name}.mjs`), 'utf8');
  expect(readFileSync(join(ROOT, 'docs/services.md'), 'utf8')).toContain(source.slice(source.indexOf('import ')));
});

test('a client that leaves gives up its place, and shows in the metrics', async () => {
  const { pool, server, get, waiters } = await service();
  await pool.acquire();
  const leave = new AbortController();
  get('/?a', { signal: leave.signal }).catch(() => {});
  await server.says('number 1 in the queue');
  leave.abort();
  await waiters().toEqual([]);
  expect(await (await get('/metrics')).text()).toContain('requests_total{label="shout",outcome="cancelled"} 1');
});

test('on SIGTERM it finishes the running request, turns the waiting one away, and exits', async () => {
  const { pool, server, get, leases } = await service();
  await pool.acquire({ vram: '12G', label: 'blocker' });
  const responses = Promise.all([get('/?a'), get('/?a')]);
  await Promise.all([server.says('in the queue'), leases().toContain('shout')]);
  server.kill('SIGTERM');
  const answers = await Promise.all((await responses).map(async (each) => [each.status, await each.text()]));
  expect(answers).toContainEqual([200, 'A\n']);
  expect(answers.filter(([status]) => status !== 200 && status !== 429)).toEqual([]);
  expect(await server.ended).toMatchObject({ status: 0, stdout: expect.stringContaining('100% done') });
});
