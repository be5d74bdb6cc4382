import { once } from 'node:events';
import { expect, test } from 'vitest';
import WebSocket from 'ws';
import { host } from '../leases/support/host.mjs';
import { job, json, post, raw, serve, standIn } from './support/serve.mjs';

const GiB = 2 ** 30;
const ASK = { model: 'tiny', prompt: 'hi' };

/** A stand-in of this kind behind `vramkit serve`. `before(url)` runs before vramkit starts. */
async function outside(kind, { args, before, cards, fields } = {}) {
  const simulated = await host(cards);
  const server = await standIn(kind, args);
  await before?.(server.url);
  const front = await serve({ servers: { out: { kind, url: server.url, vram: '14G', listen: 0, ...fields } } });
  const seen = () => expect.poll(() => json(`${server.url}/test/seen`));
  const finish = () => fetch(`${server.url}/test/finish`);
  return { ...simulated, server, front, own: front.urlOf('out'), seen, finish };
}

test('Ollama finishes its stream, unloads for a job, stays out meanwhile, and serves again', async () => {
  const { own, leases, waiters, finish } = await outside('ollama');
  const running = await post(`${own}/api/generate`, { ...ASK, hold: true });
  await leases().toEqual(['out']);
  const holder = job('20G', { holds: true });
  await waiters().toEqual(['job']);
  await finish();
  expect(await running.text()).toMatch(/"done":true/);
  await holder.says('ran');

  const next = post(`${own}/api/generate`, ASK);
  await waiters().toEqual(['out']);
  expect(await json(`${own}/api/ps`)).toEqual({ models: [] });
  holder.stdin.end();
  expect((await next).status).toBe(200);
});

test.for([
  ['through us', undefined],
  ['before we started', (url) => post(`${url}/api/generate`, ASK)],
])('the memory of a model that was loaded %s counts once', async ([, before]) => {
  const { own, leases, server } = await outside('ollama', { before });
  await post(`${own}/api/generate`, ASK);
  expect(await job('9G').ended).toMatchObject({ status: 0 });
  await leases().toEqual(['out']);
  expect((await json(`${server.url}/api/ps`)).models).toHaveLength(1);
});

test('requests that only look, or only unload, take no lease', async () => {
  const { own, front } = await outside('ollama');
  const stop = { model: 'tiny', prompt: '', options: null, keep_alive: '0s' };
  const looks = [fetch(`${own}/api/tags`), post(`${own}/api/show`, ASK), post(`${own}/api/generate`, stop)];
  for (const answer of await Promise.all(looks)) expect(answer.status).toBe(200);
  expect(await front.models()).toMatchObject([{ loads: 0 }]);
  await post(`${own}/api/generate`, { ...stop, Prompt: 'hi' });
  expect(await front.models()).toMatchObject([{ loads: 1 }]);
});

test("Ollama's models are at the main address too", async () => {
  const { front, leases } = await outside('ollama');
  expect((await front.client.models.list()).data.map(({ id }) => id)).toEqual(['tiny:latest']);
  expect((await front.post({ ...ASK, model: 'other' })).status).toBe(404);
  await leases().toEqual([]);
  expect((await front.post(ASK)).status).toBe(200);
  await leases().toEqual(['out']);
});

test("a server that dies ends its stream with Ollama's kind of error, and loses its lease to the next job", async () => {
  const { own, server, front } = await outside('ollama');
  const running = await post(`${own}/api/generate`, { ...ASK, hold: true });
  server.kill('SIGKILL');
  expect(await running.text()).toMatch(/\n\{"error":"[^\n]*"\}\n$/);
  expect(await job('20G').ended).toMatchObject({ status: 0 });
  const refused = await post(`${own}/api/generate`, ASK);
  expect([refused.status, await refused.json()]).toEqual([502, { error: expect.any(String) }]);
  expect((await (await front.post(ASK)).json()).error.message).toContain('"out" does not answer');
});

test('ComfyUI keeps its lease until its queue is empty, with a WebSocket open all along', async () => {
  const { own, leases, waiters, seen, finish, front } = await outside('comfyui');
  const socket = new WebSocket(`${own}/ws`, { origin: own });
  expect(String((await once(socket, 'message'))[0])).toBe('{"type":"status"}');
  const upload = { body: 'x'.repeat(100_000), headers: { 'transfer-encoding': 'chunked' } };
  expect((await raw(`${own}/api/upload/image`, upload)).body).toBe('{"bytes":100000}');
  expect(await front.models()).toMatchObject([{ loads: 0 }]);

  await post(`${own}/api/prompt`, { hold: true });
  await post(`${own}/prompt`, {});
  await leases().toEqual(['out']);
  const waiting = job('20G', { flags: ['--backfill', '100ms'] });
  await waiters().toEqual(['job']);
  await expect.poll(front.models).toMatchObject([{ state: 'draining' }]);
  await seen().toMatchObject({ frees: 0, done: 0 });
  await finish();
  expect(await waiting.ended).toMatchObject({ status: 0 });
  await seen().toMatchObject({ done: 2, failed: 0, loaded: false });

  socket.send('still here');
  expect(String((await once(socket, 'message'))[0])).toBe('still here');
  front.kill('SIGTERM');
  expect(await front.ended).toMatchObject({ status: 0 });
});

test('no spelling of a path gets a prompt past the lease', async () => {
  const { own, pool, front, seen } = await outside('comfyui');
  const lease = await pool.acquire({ vram: '20G' });
  const paths = [
    '//prompt',
    '/%70rompt',
    '/upload/../prompt',
    '/upload/%2e%2E/prompt',
    '/upload/..%2fprompt',
    '/./prompt',
  ];
  const answers = paths.map((path) => raw(own, { path, body: '{}' }));
  await expect.poll(front.models).toMatchObject([{ waiting: paths.length }]);
  expect((await raw(own, { path: `${own}/prompt`, body: '{}' })).status).toBe(400);
  // Were its length dropped with the headers that Connection names, this body would arrive as a second request.
  const inner = 'POST /prompt HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}';
  const headers = { connection: 'content-length', 'content-length': inner.length };
  expect((await raw(own, { method: 'GET', path: '/test/seen', headers, body: inner })).status).toBe(200);
  await lease.release();
  await Promise.all(answers);
  await seen().toMatchObject({ done: paths.length });
});

test.for([[[]], [['hidden']]])('a job that went around us finishes, and then gives way: %j', async ([args]) => {
  const { server, waiters, seen, finish } = await outside('comfyui', { args });
  await post(`${server.url}/prompt`, { hold: true });
  await seen().toMatchObject({ loaded: true });
  const waiting = job('20G');
  await waiters().toEqual(['job']);
  await finish();
  expect(await waiting.ended).toMatchObject({ status: 0 });
  await seen().toMatchObject({ done: 1, failed: 0 });
});

test('a request joins a queue from before a restart, and the server then still gives way', async () => {
  const before = (url) => post(`${url}/prompt`, { hold: true });
  const { own, seen, finish, pool } = await outside('comfyui', { before, fields: { vram: '12G' } });
  expect((await post(`${own}/prompt`, {})).status).toBe(200);
  await finish();
  await seen().toMatchObject({ done: 2, frees: 0 });
  expect(await pool.use({ vram: '20G' }, ({ vramBytes }) => vramBytes)).toBe(20 * GiB);
});

test('SIGTERM leaves a server that is at work running', async () => {
  const { own, front, seen, leases } = await outside('comfyui');
  await post(`${own}/prompt`, { hold: true });
  front.kill('SIGTERM');
  expect(await front.ended).toMatchObject({ status: 0, stderr: expect.stringContaining('is left running') });
  await seen().toMatchObject({ frees: 0, loaded: true });
  await leases().toEqual([]);
});

test('a server that has taken more than its vram still gives way', async () => {
  const { own } = await outside('ollama', { fields: { vram: '4G' } });
  await post(`${own}/api/generate`, ASK);
  expect(await job('20G').ended).toMatchObject({ status: 0 });
});
