import { expect, test } from 'vitest';
import { node } from '../support/children.mjs';
import { cacheOn, isRunning, server } from './support/cache.mjs';

const ask = async ({ url }) => (await fetch(url)).json();

test('a call gets a server once it is healthy, and servers swap', async () => {
  const { cache, touch } = await cacheOn('24G');
  let heard = '';
  const onOutput = (text) => {
    heard += text;
  };
  cache.define('a', server('16G', { size: '16G', readyAfterMs: 200, says: 'hello' }, { env: { NOTE: 'x' }, onOutput }));
  cache.define('b', server('16G', { size: '16G' }));
  const a = await touch('a');
  expect(a.url).toBe(`http://127.0.0.1:${a.port}`);
  expect((await fetch(a.url)).status).toBe(200);
  expect(await cache.use('a', ask)).toEqual({ pid: a.pid, note: 'x' });
  expect(heard).toBe('hello\n');
  await touch('b');
  expect(isRunning(a.pid)).toBe(false);
});

test.for([
  ['exits', { exitsWith: 3 }, {}, /^cannot load "a": its server exited with status 3\./],
  [
    'is never ready',
    { readyAfterMs: 1e6 },
    { loadTimeoutMs: 5000 },
    /^cannot load "a": it was not ready after 5s: http:\/\/127.0.0.1:\d+\/health answers with status 503/,
  ],
])('a server that %s frees its lease, and its last output is in the error', async ([, habit, rest, message]) => {
  const { cache, touch, pool } = await cacheOn('24G');
  cache.define('a', server('8G', { says: `${'early '.repeat(5000)}\n\x1b[31mbad magic`, ...habit }, rest));
  const error = await touch('a').catch((thrown) => thrown);
  expect(error.code).toBe('LOAD_FAILED');
  expect(error.message).toMatch(message);
  expect(error.message).toMatch(/\n\ufffd\[31mbad magic$/);
  expect(error.message.length).toBeLessThan(5000);
  expect((await pool.status()).leases).toEqual([]);
});

test('the last call to time out ends the server that was loading for it', async () => {
  const { cache, touch, leases } = await cacheOn('24G');
  cache.define('a', server('8G', { says: 'reading weights', readyAfterMs: 1e6 }));
  await expect(touch('a', { timeoutMs: 5000 })).rejects.toThrow(/still loading.*reading weights/s);
  await leases().toEqual([]);
});

test('a command that is missing, or arguments that are wrong, hold no lease', async () => {
  const { cache, touch, pool } = await cacheOn('24G');
  cache.define('missing', { vram: '1G', command: 'no-such-server', args: () => [] });
  cache.define('wrong', { vram: '1G', command: process.execPath, args: () => [undefined] });
  await expect(touch('missing')).rejects.toMatchObject({ code: 'SPAWN_FAILED' });
  await expect(touch('wrong')).rejects.toThrow('args()[0]: expected text');
  expect((await pool.status()).leases).toEqual([]);
});

test('a server that crashes takes its workers along, and the very next call starts it again', async () => {
  const { cache, warnings } = await cacheOn('24G');
  cache.define('a', server('16G', { size: '16G', worker: true }));
  const first = await cache.use('a', ask);
  await expect(cache.use('a', ({ url }) => fetch(`${url}/crash`))).rejects.toThrow('fetch failed');
  expect((await cache.use('a', ask)).pid).not.toBe(first.pid);
  expect(isRunning(first.workerPid)).toBe(false);
  expect(warnings).toEqual([{ code: 'SERVER_EXITED', message: expect.stringMatching(/status 70.*illegal memory/s) }]);
});

test('a server that is killed while idle is reported, and started again', async () => {
  const { cache, touch, warnings, statusOf } = await cacheOn('24G');
  cache.define('a', server('16G'));
  const { pid } = await touch('a');
  process.kill(pid, 'SIGKILL');
  await expect.poll(() => warnings.map(({ message }) => message).join()).toMatch('"a" was ended by SIGKILL');
  await expect.poll(() => statusOf('a').state).toBe('unloaded');
  expect((await cache.use('a', ask)).pid).not.toBe(pid);
});

test('a server that ignores SIGTERM is killed after graceMs', async () => {
  const { cache, warnings } = await cacheOn('24G');
  cache.define('a', server('8G', { stubborn: true, worker: true }, { graceMs: 50 }));
  const { pid, workerPid } = await cache.use('a', ask);
  await cache.unload('a');
  expect([pid, workerPid].filter(isRunning)).toEqual([]);
  expect(warnings).toEqual([]);
});

test.for([
  ['SIGKILL', 'host'],
  ['SIGTERM', 'host'],
  ['SIGINT', 'host'],
  ['SIGKILL', 'process'],
])('no child outlives a service that gets %s, with %s scope', async ([signal, scope]) => {
  const { leases } = await cacheOn('24G');
  const service = node(
    `
    require('vramkit').GpuPool.create({ scope: '${scope}' }).then((pool) =>
      new (require('vramkit/models').ModelCache)({ pool })
        .define('a', {
          vram: '8G',
          command: process.execPath,
          args: ({ port }) => ['test/models/support/server.cjs', port, '{"worker": true}'],
        })
        .use('a', async ({ url }) => console.log(await (await fetch(url)).text())));`,
    { detached: true },
  );
  await service.says(/}\n/);
  const pids = Object.values(JSON.parse(service.output.stdout));
  expect(pids.filter(isRunning)).toHaveLength(2);
  process.kill(signal === 'SIGINT' ? -service.pid : service.pid, signal); // a terminal signals the whole group
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
  await leases().toEqual([]);
});
