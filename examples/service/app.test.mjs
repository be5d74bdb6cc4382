// node --test examples/service/app.test.mjs
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { GpuPool } from 'vramkit';
import { simulateGpus } from 'vramkit/testing';
import { createApp } from './app.mjs';

test('two jobs run, one waits, and the fourth request is turned away', async (context) => {
  const gpus = simulateGpus('16G');
  const pool = await GpuPool.create({ probe: gpus.probe, maxWaiting: 1 });
  const server = createApp(pool, () => {}).listen(0, '127.0.0.1');
  context.after(() => [server.close(), gpus.close()]);
  await once(server, 'listening');

  const ask = () => fetch(`http://127.0.0.1:${server.address().port}/?hello`);
  const responses = await Promise.all([ask(), ask(), ask(), ask()]);
  assert.deepEqual(responses.map(({ status }) => status).sort(), [200, 200, 200, 429]);
  assert.equal(await responses.find(({ ok }) => ok).text(), 'HELLO\n');
});
