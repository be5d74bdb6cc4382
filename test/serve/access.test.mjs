import { once } from 'node:events';
import { expect, test } from 'vitest';
import WebSocket from 'ws';
import { Access } from '../../dist/serve/http/access.js';
import { host } from '../leases/support/host.mjs';
import { model, raw, serve, standIn } from './support/serve.mjs';

const body = '{"model":"chat"}';

/** `statuses(headers)` tries each kind of address, with a request and with a WebSocket. */
async function everyAddress(settings) {
  const { leases } = await host();
  const images = { kind: 'comfyui', url: (await standIn('comfyui')).url, vram: '12G', listen: 0 };
  const front = await serve({ ...settings, servers: { chat: model('1G', { listen: 0 }), images } });
  const upgrade = async (url, headers) => {
    const socket = new WebSocket(`${url}/ws?model=chat`, { headers }).on('error', () => {});
    const heard = await Promise.race([once(socket, 'upgrade'), once(socket, 'unexpected-response')]);
    socket.terminate();
    return heard.at(-1).statusCode;
  };
  const statuses = async (headers) => {
    const urls = [front.url, front.urlOf('chat'), front.urlOf('images')];
    const answers = await Promise.all(urls.map((url) => raw(`${url}/upload/image`, { body, headers })));
    const upgrades = await Promise.all(urls.map((url) => upgrade(url, headers)));
    return [...new Set([...answers.map(({ status }) => status), ...upgrades])];
  };
  return { front, statuses, leases };
}

test('keys guard every address, and are neither passed on nor logged', async () => {
  const { front, statuses, leases } = await everyAddress({ apiKeys: ['first-key', 'second-key'] });
  for (const authorization of ['', 'Bearer first', 'Bearer first-key2', 'first-key', 'Basic Og=='])
    expect(await statuses({ authorization })).toEqual([401]);
  for (const path of ['/health', '/v1/models', '/status', '/metrics'])
    expect((await fetch(front.url + path)).status).toBe(401);
  await leases().toEqual([]);

  const basic = `Basic ${btoa('anyone:second-key')}`;
  for (const headers of [
    { authorization: 'bearer first-key' },
    { authorization: basic },
    { 'x-api-key': 'second-key' },
  ]) {
    expect(await statuses(headers)).toEqual([200, 101]);
    expect(Object.keys(JSON.parse((await raw(front.url, { body, headers })).body).headers).sort()).toEqual([
      'connection',
      'content-length',
      'host',
    ]);
  }
  expect(front.output.stderr).not.toContain('-key');
});

test('a foreign page or host name gets 403 on every address, unless it is allowed', async () => {
  const allowed = { allowedOrigins: ['https://App.example:443/'], allowedHosts: ['gpu.example'] };
  const { front, statuses, leases } = await everyAddress(allowed);
  for (const headers of [
    { origin: 'https://other.example' },
    { origin: 'https://app.example.other.example' },
    { origin: 'http://127.0.0.1:1' },
    { origin: 'null' },
    { host: 'other.example' },
    { host: 'localhost.other.example', origin: 'http://localhost.other.example' },
    { 'sec-fetch-site': 'cross-site', 'sec-fetch-dest': 'image' },
  ])
    expect(await statuses(headers), JSON.stringify(headers)).toEqual([403]);
  await leases().toEqual([]);

  for (const headers of [
    { origin: 'https://app.example', 'sec-fetch-site': 'cross-site' },
    { host: 'localhost:1', origin: 'http://localhost:1' },
    { host: 'gpu.example', origin: 'https://gpu.example' },
    { host: '[::1]:1' },
  ])
    expect(await statuses(headers), JSON.stringify(headers)).toEqual([200, 101]);

  const open = JSON.stringify({ model: 'chat', headers: { 'access-control-allow-origin': '*' } });
  const answer = await raw(front.url, { body: open, headers: { origin: 'https://app.example' } });
  expect(answer.headers['access-control-allow-origin']).toBe('https://app.example');
});

test("an allowed page's preflight needs no key", async () => {
  await host();
  const front = await serve({ apiKeys: ['key'], allowedOrigins: ['https://app.example'], servers: { chat: model() } });
  const asks = { 'access-control-request-method': 'POST', 'access-control-request-headers': 'authorization' };
  const preflight = (origin) => raw(front.url, { method: 'OPTIONS', headers: { origin, ...asks } });
  expect(await preflight('https://app.example')).toMatchObject({
    status: 204,
    headers: { 'access-control-allow-headers': 'authorization' },
  });
  expect((await preflight('https://other.example')).status).toBe(403);
});

test('beyond loopback, any IP address is a name of ours, and no other name is', () => {
  const admit = (listen, name) =>
    new Access({ apiKeys: [], allowedOrigins: [], allowedHosts: [] }, listen).admit({
      request: { headers: { host: name } },
    });
  expect(admit('0.0.0.0', '192.0.2.1:80')).toBe(true);
  expect(() => admit('0.0.0.0', 'other.example')).toThrow('allowedHosts');
  expect(() => admit('127.0.0.1', '192.0.2.1:80')).toThrow('allowedHosts');
});
