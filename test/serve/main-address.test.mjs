import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { request } from 'node:http';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import WebSocket from 'ws';
import { host } from '../leases/support/host.mjs';
import { job, json, model, PORT, raw, serve } from './support/serve.mjs';

async function chat(settings, fields) {
  const simulated = await host();
  const front = await serve({ ...settings, servers: { chat: model('16G', fields) } });
  const counts = () => expect.poll(() => json(front.post({ model: 'chat', act: 'counts' })));
  const status = () => expect.poll(async () => (await front.models())[0]);
  const stream = async (act) =>
    (await front.client.completions.create({ model: 'chat', act, stream: true })).iterator();
  return { ...simulated, front, counts, status, stream };
}

const codeIn = async (answer) => [(await answer).status, (await json(answer)).error.code];

test('it lists models without loading them, routes by model, and swaps those that do not fit together', async () => {
  const { leases } = await host();
  const front = await serve({ servers: { 'org/a': model('16G'), b: model('16G') } });
  expect((await front.client.models.list()).data.map(({ id }) => id)).toEqual(['org/a', 'b']);
  expect(await front.client.models.retrieve('org/a')).toMatchObject({ id: 'org/a', object: 'model' });
  expect(await json(`${front.url}/health`)).toEqual({ status: 'ok' });
  await leases().toEqual([]);

  const first = await json(front.post({ model: 'org/a' }, '/v1/rerank?top=1'));
  expect(first.url).toBe('/v1/rerank?top=1');
  expect((await json(front.post({ model: 'b' }))).pid).not.toBe(first.pid);
  await leases().toEqual(['b']);
  const page = await (await fetch(`${front.url}/metrics`)).text();
  expect(page).toMatch(/^vramkit_model_loaded\{model="org\/a"\} 0\nvramkit_model_loaded\{model="b"\} 1$/m);
  expect(page).toMatch(/^vramkit_lease_reservation_bytes\{.*label="b"/m);

  expect(await job('20G').ended).toMatchObject({ status: 0 });
  await front.says('unloaded b (evicted)');
});

test("errors have OpenAI's shape, and keep a server's output for the log", async () => {
  await host();
  const broken = { command: [process.execPath, '-e', 'console.log("private")', PORT], vram: '1G' };
  const front = await serve({ servers: { chat: model(), broken, huge: model('90G') } });
  const unknown = await front.client.completions.create({ model: 'chta' }).catch((error) => error);
  expect(unknown).toMatchObject({ status: 404, code: 'model_not_found', type: 'invalid_request_error', param: null });
  expect(unknown.message).toContain('The nearest is "chat"');
  expect(await codeIn(fetch(`${front.url}/v1/models/%`))).toEqual([404, 'model_not_found']);
  expect(await codeIn(fetch(`${front.url}/slots`))).toEqual([404, 'unknown_route']);
  for (const body of [null, { model: 1 }, undefined])
    expect(await codeIn(front.post(body))).toEqual([400, 'model_missing']);
  expect(await codeIn(front.post({ model: 'huge' }))).toEqual([500, 'model_does_not_fit']);
  const failed = await front.post({ model: 'broken' });
  expect([failed.status, await failed.text()]).toEqual([502, expect.not.stringContaining('private')]);
  await front.says(/last output:\nprivate/);
  expect((await front.post({ model: 'chat', status: 418 })).status).toBe(418);
});

test('a form is routed by a model that follows its file, and arrives unchanged', async () => {
  const { front } = await chat();
  const decoy = '\r\nContent-Disposition: form-data; name="model"\r\n\r\nother';
  const form = new FormData();
  form.set('file', new Blob([decoy, randomBytes(30 * 2 ** 20)]), 'model');
  form.set('prompt', decoy);
  form.set('model', 'chat');
  const encoded = new Response(form);
  const body = Buffer.from(await encoded.arrayBuffer());
  const seen = await json(front.post(null, '/v1/audio/transcriptions', { body, headers: encoded.headers }));
  expect(seen.digest).toBe(createHash('sha1').update(body).digest('hex'));

  // .NET quotes the boundary and not the name, and puts the type first.
  const dotNet =
    '--a b\r\nContent-Type: text/plain\r\nContent-Disposition: form-data; name=model\r\n\r\nchat\r\n--a b--\r\n';
  const headers = { 'content-type': 'multipart/form-data; boundary="a b"' };
  expect((await raw(front.url, { body: dotNet, headers })).status).toBe(200);
});

test('headers of one connection stay on it, also when a client offers HTTP/2', async () => {
  const { front } = await chat();
  const body = JSON.stringify({ model: 'chat', headers: { connection: 'x-back', 'x-back': '1', 'x-kept': '1' } });
  const hop = {
    connection: 'Upgrade, x-hop',
    upgrade: 'h2c',
    'x-hop': '1',
    te: 'trailers',
    'transfer-encoding': 'chunked',
  };
  const answer = await raw(front.url, { body, headers: { ...hop, 'x-kept': '1' } });
  const { headers } = JSON.parse(answer.body);
  expect(Object.keys(headers).sort()).toEqual(['connection', 'content-length', 'host', 'x-kept']);
  expect([answer.headers['x-back'], answer.headers['x-kept']]).toEqual([undefined, '1']);
});

test('an event is passed on at once, and a job waits for the end of the stream', async () => {
  const { front, stream, waiters } = await chat({}, { listen: 0 });
  const { args } = await json(front.post({ model: 'chat' }));
  const events = await stream('stream');
  expect((await events.next()).value.choices[0].text).toBe('a');
  const waiting = job('20G');
  await waiters().toEqual(['job']);
  await raw(`http://127.0.0.1:${args[0]}`, { body: '{"act":"release"}' });
  expect((await events.next()).value.choices[0].text).toBe('b');
  expect((await events.next()).done).toBe(true);
  expect(await waiting.ended).toMatchObject({ status: 0 });
});

test('an answer that is cut is an error, and the next request is served', async () => {
  const { front, stream } = await chat();
  for (const act of ['stopEarly', 'crash']) {
    const events = await stream(act);
    await events.next();
    await expect(events.next()).rejects.toMatchObject({ code: 'server_failed' });
  }
  await expect((await front.post({ model: 'chat', act: 'crashInBody' })).text()).rejects.toThrow('terminated');
  for (let round = 0; round < 20; round++)
    expect((await front.post({ model: 'chat', act: 'dropConnection' })).status).toBe(200);
});

test('a client that goes cancels its request, running or waiting', async () => {
  const { front, counts, status, pool, waiters } = await chat();
  const leave = async (until) => {
    const gone = new AbortController();
    const answer = front.post({ model: 'chat', act: 'silence' }, '/x', { signal: gone.signal }).catch(() => {});
    await until();
    gone.abort();
    await answer;
  };
  await pool.use({ vram: '20G' }, async () => {
    await leave(() => waiters().toEqual(['chat']));
    await waiters().toEqual([]);
  });
  await leave(() => counts().toMatchObject({ held: 1 }));
  await counts().toMatchObject({ cancelled: 1 });
  await status().toMatchObject({ inUse: 0, waiting: 0, loads: 1 });
});

test('a client that sends several requests at once is answered in order, and leaves nothing behind if it goes', async () => {
  const { front, counts, status } = await chat();
  const socket = connect(new URL(front.url).port, '127.0.0.1');
  let answers = '';
  socket.on('data', (chunk) => {
    answers += chunk;
  });
  for (const fields of [{ status: 201 }, { status: 202 }, { act: 'silence' }, { act: 'flood' }]) {
    const body = JSON.stringify({ model: 'chat', ...fields });
    socket.write(`POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  }
  await counts().toMatchObject({ held: 1 });
  await expect.poll(() => answers).toMatch(/201 Created.*202 Accepted/s);
  socket.destroy();
  await status().toMatchObject({ inUse: 0 });
  front.kill('SIGTERM');
  expect(await front.ended).toMatchObject({ status: 0 });
});

test('an idle model is unloaded by its stop command, which gets the port and the folder of the config', async () => {
  const stop = [process.execPath, '-e', 'fs.writeFileSync(process.argv[1], "")', `stopped-${PORT}`];
  const { front } = await chat({ idleTtlMs: '50ms' }, { stop });
  const { args } = await json(front.post({ model: 'chat' }));
  await front.says('unloaded chat (idle)');
  expect(existsSync(join(dirname(front.spawnargs.at(-1)), `stopped-${args[0]}`))).toBe(true);
});

test('a load that outlasts the wait goes on, and a client that tries again is served', async () => {
  const { front, status } = await chat({ waitTimeoutMs: 500 }, { loadMs: 1200 });
  const early = await front.post({ model: 'chat' });
  expect([await codeIn(early), early.headers.get('retry-after')]).toEqual([[503, 'model_not_ready'], '1']);
  expect(await front.client.completions.create({ model: 'chat' }, { maxRetries: 30 })).toHaveProperty('pid');
  await status().toMatchObject({ loads: 1 });
});

test('bodies and queues have their limits', async () => {
  const { front, status, pool } = await chat({ maxBody: '1M', maxWaiting: 6 });
  const sized = (bytes) => JSON.stringify({ model: 'chat', prompt: 'x'.repeat(bytes) });
  for (const headers of [{}, { 'transfer-encoding': 'chunked' }])
    expect((await raw(front.url, { body: sized(2 ** 20), headers })).status).toBe(413);

  const lease = await pool.acquire({ vram: '20G' });
  const send = (bytes) => front.post(null, '/x', { body: sized(bytes) });
  const waiting = [1e6, 1e6, 1e6, 1e6].map(send);
  await status().toMatchObject({ waiting: 4 });
  expect(await codeIn(send(1e6))).toEqual([503, 'overloaded']);
  waiting.push(send(1), send(1));
  await status().toMatchObject({ waiting: 6 });
  expect(await codeIn(send(1))).toEqual([429, 'queue_full']);
  await lease.release();
  for (const answer of [...(await Promise.all(waiting)), await send(1e6)]) expect(answer.status).toBe(200);
});

test('a client that does not read holds its server back, and is dropped; so is a silent server', async () => {
  const { front, counts, status } = await chat({ clientTimeoutMs: 300, serverTimeoutMs: 2000 });
  const outgoing = request(front.url, { method: 'POST' }).on('error', () => {});
  await once(outgoing.end('{"model":"chat","act":"flood"}'), 'response');
  await counts().toMatchObject({ cancelled: 1 });
  expect((await json(front.post({ model: 'chat', act: 'counts' }))).floodedMiB).toBeLessThan(100);
  outgoing.destroy();
  expect(await codeIn(front.post({ model: 'chat', act: 'silence' }))).toEqual([504, 'server_timeout']);
  await status().toMatchObject({ inUse: 0 });
});

test('a WebSocket is routed by its query, and keeps the model in use while it is open', async () => {
  const { front, status } = await chat();
  const socket = new WebSocket(`${front.url}/v1/realtime?model=chat`);
  await once(socket, 'open');
  socket.send('hello');
  expect(String((await once(socket, 'message'))[0])).toBe('hello!');
  await status().toMatchObject({ inUse: 1 });
  socket.terminate();
  await status().toMatchObject({ inUse: 0 });
});

test('SIGTERM refuses waiting requests, lets a running one end, and then stops its server', async () => {
  const { leases } = await host();
  const front = await serve({ servers: { chat: model('16G'), other: model('16G') } });
  const { args, pid } = await json(front.post({ model: 'chat' }));
  const running = await front.post({ model: 'chat', act: 'stream' });
  const waiting = front.post({ model: 'other' });
  await expect.poll(front.models).toMatchObject([{ inUse: 1 }, { waiting: 1 }]);
  front.kill('SIGTERM');
  expect(await codeIn(waiting)).toEqual([503, 'shutting_down']);
  await raw(`http://127.0.0.1:${args[0]}`, { body: '{"act":"release"}' });
  expect(await running.text()).toMatch(/\[DONE\]\n\n$/);
  expect(await front.ended).toMatchObject({ status: 0 });
  expect(() => process.kill(pid, 0)).toThrow('ESRCH');
  await leases().toEqual([]);
});

test('a second signal ends the running requests', async () => {
  const { front } = await chat();
  const running = await front.post({ model: 'chat', act: 'stream' });
  front.kill('SIGINT');
  await front.says('stopping');
  front.kill('SIGINT');
  await expect(running.text()).rejects.toThrow('terminated');
  expect(await front.ended).toMatchObject({ status: 0 });
});

test('Ctrl-C, which a terminal sends to the whole process group, lets a running request end too', async () => {
  await host();
  const front = await serve({ servers: { chat: model() } }, { detached: true });
  const running = await front.post({ model: 'chat', act: 'stream', ms: 500 });
  process.kill(-front.pid, 'SIGINT');
  expect(await running.text()).toMatch(/\[DONE\]\n\n$/);
  expect(await front.ended).toMatchObject({ status: 0 });
});
