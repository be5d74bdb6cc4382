import { mkdirSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { inspect } from 'node:util';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { noise, SERVER, sha256, tarGz } from './support/archives.mjs';
import { contents, cutAt, listen, send, stallAt, status } from './support/github.mjs';
import { KEY, oneBuild } from './support/one-build.mjs';

const ARCHIVE = tarGz([{ ...SERVER, content: noise(50_000) }]);
const ranges = (github) => github.downloads().map(({ headers }) => headers.range);
const unsized = (bytes) => (_, response) => response.write(bytes, () => response.end());
const closedAt = (upTo) => (request, _, bytes) =>
  request.socket.end(
    Buffer.concat([Buffer.from('HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n'), bytes.subarray(0, upTo)]),
  );

/** Names a proxy in the environment that, like Squid, refuses a tunnel to the stand-in. Returns what it is asked for. */
async function useProxy(github, { scheme = 'http://', noProxy = '' } = {}) {
  const asked = [];
  const proxy = await listen(({ url, headers }, response) => {
    asked.push({ origin: new URL(url).origin, host: headers.host, login: headers['proxy-authorization'] });
    if (!url.startsWith(`${github.origin}/`)) return response.writeHead(403).end();
    get(url, { headers }, (answer) => {
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {});
    }).on('error', () => response.destroy());
  });
  proxy.on('connect', (_, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'));
  vi.stubEnv('http_proxy', proxy.origin.replace('http://', scheme)).stubEnv('no_proxy', noProxy);
  onTestFinished(() => vi.unstubAllEnvs());
  return asked;
}

describe.for(['an injected fetch', 'a direct connection', 'a proxy'])('with %s', (way) => {
  async function build(serving) {
    const setting = await oneBuild(ARCHIVE, { asMirror: way !== 'an injected fetch', ...serving });
    if (way === 'a proxy') await useProxy(setting.github);
    return setting;
  }

  test('a download follows the redirect and reports its progress', async () => {
    const { install, holds, folder } = await build();
    const events = [];
    const installed = await install({ onProgress: (event) => events.push(event) });
    expect(installed).toEqual({ key: KEY, executable: join(folder, 'llama-server') });
    holds('llama-server');
    const whole = { key: KEY, asset: 'cpu.bin', receivedBytes: ARCHIVE.length, totalBytes: ARCHIVE.length };
    expect(events[0]).toEqual({ ...whole, phase: 'download', receivedBytes: 0 });
    expect(events.slice(-2)).toEqual(['download', 'unpack'].map((phase) => ({ ...whole, phase })));
  });

  test('a cut connection resumes, for as long as each try gets further', async () => {
    let socket;
    // Cut once the bytes have been taken, as a client may drop those that it has not handed on.
    const hold = (upTo) => (request, response, bytes) => {
      socket = response.socket;
      stallAt(upTo)(request, response, bytes);
    };
    const { install, holds, github } = await build({ faults: [hold(1000), hold(2000), hold(3000)] });
    const cuts = new Set([1000, 2000, 3000]);
    await install({ retries: 1, onProgress: ({ receivedBytes }) => cuts.delete(receivedBytes) && socket.destroy() });
    holds('llama-server');
    expect(ranges(github)).toEqual([undefined, 'bytes=1000-', 'bytes=2000-', 'bytes=3000-']);
  });

  test.for([
    ['no length', closedAt(1000)],
    ['a length that is too small', status(200, { 'content-length': 1000 }, ARCHIVE.subarray(0, 1000))],
  ])('a reply with %s that ends short of the pin is resumed', async ([, fault]) => {
    const { install, holds, github } = await build({ faults: [fault] });
    await install();
    holds('llama-server');
    expect(ranges(github)).toEqual([undefined, 'bytes=1000-']);
  });

  test('a connection that is always cut is an error, and installs nothing', async () => {
    const { install, root } = await build({ always: cutAt(1000) });
    await expect(install({ retries: 1 })).rejects.toThrow(/could not fetch cpu.bin: .*closed/);
    expect(contents(join(root, 'runtime'))).toEqual([]);
  });

  test.for([
    ['before the headers', () => {}],
    ['in the body', stallAt(1000)],
  ])('a stall %s is noticed', async ([, always]) => {
    const { install } = await build({ always });
    await expect(install({ stallTimeoutMs: 200, retries: 0 })).rejects.toThrow(/stalled: nothing came for 200ms/);
  });

  test('an abort rejects with its reason, and the next call resumes', async () => {
    const { install, holds, github, root } = await build({ faults: [stallAt(1000)] });
    const controller = new AbortController();
    const onProgress = ({ receivedBytes }) => receivedBytes === 1000 && controller.abort('no');
    await expect(install({ signal: controller.signal, onProgress })).rejects.toBe('no');
    expect(contents(join(root, 'runtime'))).toEqual([]);
    await install();
    holds('llama-server');
    expect(ranges(github)).toEqual([undefined, 'bytes=1000-']);
  });

  test('a redirect elsewhere is not followed', async () => {
    const visited = vi.fn(status(200));
    const elsewhere = await listen(visited);
    const { refuses, github } = await build({ always: status(302, { location: `${elsewhere.origin}/x?key=secret` }) });
    await refuses('BUILD_UNAVAILABLE', /redirected to http:\/\/127.0.0.1:\d+\/x, which is not GitHub/);
    expect(visited).not.toHaveBeenCalled();
    expect(github.requests).toHaveLength(2);
  });

  test.for([
    [404, 1],
    [403, 1],
    [429, 2],
    [500, 2],
  ])('HTTP %i is an error after %i tries', async ([code, tries]) => {
    const { refuses, github } = await build({ always: status(code) });
    await refuses('BUILD_UNAVAILABLE', `cpu.bin.*HTTP ${code}`, { retries: 1 });
    expect(github.downloads()).toHaveLength(tries);
  });

  test.for([
    ['digest', { pin: { sha256: '0'.repeat(64) } }, `digest ${sha256(ARCHIVE)}, not the pinned 0{64}`],
    ['size, too small', { pin: { bytes: 10 } }, `size of ${ARCHIVE.length} bytes, not the pinned 10`],
    ['size, too large', { pin: { bytes: 99_999 } }, `size of ${ARCHIVE.length} bytes, not the pinned 99999`],
    ['size, unannounced', { pin: { bytes: 10 }, always: unsized(ARCHIVE) }, 'size of at least'],
    [
      'size, past the cap',
      { pin: { bytes: undefined }, always: unsized(noise(2 ** 21)) },
      'larger than the cap of 1 MiB',
    ],
  ])('a wrong %s is refused', async ([, serving, message]) => {
    await (await build(serving)).refuses('BUILD_VERIFICATION', message, { maxUnpackedBytes: '1M' });
  });
});

test('429 and 500 are tried again, no sooner than the server asks', async () => {
  const times = [];
  const timed = (answer) => (request, response, bytes) => times.push(Date.now()) && answer(request, response, bytes);
  const faults = [timed(status(429, { 'retry-after': '1' })), timed(status(500))];
  const { install, holds } = await oneBuild(ARCHIVE, { faults, always: timed(send) });
  await install();
  holds('llama-server');
  expect(times[1] - times[0]).toBeGreaterThan(950);
  expect(times[2] - times[1]).toBeGreaterThan(550);
});

test('a long Retry-After is passed on, not waited for', async () => {
  const { refuses } = await oneBuild(ARCHIVE, { always: status(429, { 'retry-after': '3600' }) });
  await refuses('BUILD_UNAVAILABLE', 'rate limit. Try again in 1h');
});

test.for([
  ['is all of the archive', ARCHIVE, send, []],
  ['is damaged', Buffer.alloc(1000), send, ['bytes=1000-', undefined]],
  ['is too long', Buffer.alloc(60_000), send, ['bytes=60000-', undefined]],
  ['meets a server with no ranges', ARCHIVE.subarray(0, 1000), status(200, {}, ARCHIVE), ['bytes=1000-']],
])('a kept part that %s still ends in a whole install', async ([, part, always, expected]) => {
  const { install, holds, root, github } = await oneBuild(ARCHIVE, { always });
  mkdirSync(join(root, `download-${KEY}`), { recursive: true });
  writeFileSync(join(root, `download-${KEY}`, `${sha256(ARCHIVE)}.part`), part);
  await install();
  holds('llama-server');
  expect(ranges(github)).toEqual(expected);
});

test.for([
  'http://github.com/a.zip',
  'https://github.com.example.com/a.zip',
  'https://github.com@example.com/a.zip',
  'https://github.com:8443/a.zip',
  'https://objects.githubusercontent.com/a.zip',
  'http://mirror.example.com/a.zip',
  'file:///a.zip',
])('%s stops the build before any of its archives is fetched', async (url) => {
  const { refuses, options, github } = await oneBuild(ARCHIVE);
  const good = options.pins.builds[KEY];
  const pins = { builds: { [KEY]: { archives: [good, { ...good, url }] } } };
  await refuses('BUILD_UNAVAILABLE', 'not GitHub', { pins, allowHosts: ['mirror.example.com'] });
  expect(github.requests).toEqual([]);
});

test('a mirror is allowed by name, and a fetch may be as plain as one that returns a Response', async () => {
  const { install, holds } = await oneBuild(ARCHIVE, { pin: { url: 'https://mirror.example.com/a.tgz' } });
  await install({ allowHosts: ['Mirror.example.com'], fetch: () => new Response(ARCHIVE) });
  holds('llama-server');
});

test('a fetch that follows a redirect elsewhere by itself is found out', async () => {
  const { refuses, github } = await oneBuild(ARCHIVE, { asMirror: true });
  const pin = github.asset('other.bin', ARCHIVE);
  const pins = { builds: { [KEY]: { ...pin, url: 'https://github.com/a' } } };
  await refuses('BUILD_UNAVAILABLE', 'not GitHub', { pins, allowHosts: [], fetch: () => fetch(pin.url) });
});

test('redirects that never end are an error', async () => {
  const { refuses } = await oneBuild(ARCHIVE, { asMirror: true, always: status(302, { location: 'cpu.bin' }) });
  const warned = vi.fn();
  process.on('warning', warned);
  onTestFinished(() => process.off('warning', warned));
  await refuses('BUILD_UNAVAILABLE', 'redirected more than 5 times');
  expect(warned).not.toHaveBeenCalled();
});

test.for([
  ['is used', 'http://', '', true],
  ['needs no scheme', '', '', true],
  ['is passed by for NO_PROXY', 'http://', '127.0.0.1', false],
])('the proxy in the environment %s', async ([, scheme, noProxy, used]) => {
  const { install, holds, github } = await oneBuild(ARCHIVE, { asMirror: true });
  const asked = await useProxy(github, { scheme, noProxy });
  await install();
  holds('llama-server');
  expect([...new Set(asked.map(({ origin }) => origin))]).toEqual(used ? [github.origin] : []);
});

test('an https download asks HTTPS_PROXY, with its password, which no message shows', async () => {
  const mirror = (await listen(status(400))).origin.replace('http', 'https');
  const { install } = await oneBuild(ARCHIVE, { pin: { url: `${mirror}/a.zip` } });
  const asked = [];
  const proxy = (await listen(status(400))).on('connect', ({ url, headers }, socket) => {
    asked.push([`https://${url}`, headers['proxy-authorization']]);
    socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  });
  for (const name of ['https_proxy', 'no_proxy', 'NO_PROXY']) vi.stubEnv(name, undefined);
  vi.stubEnv('HTTPS_PROXY', proxy.origin.replace('//', '//me:secret@'));
  onTestFinished(() => vi.unstubAllEnvs());
  const { message } = await install({ fetch: undefined, allowHosts: [mirror], retries: 0 }).catch((error) => error);
  expect(asked).toEqual([[mirror, `Basic ${btoa('me:secret')}`]]);
  expect(message).toMatch(/could not fetch a.zip: .*403/);
  expect(message).not.toContain('secret');
});

test('a reply that always ends short blames the network, and a file that is shorter blames the pin', async () => {
  const cut = await oneBuild(ARCHIVE, { always: closedAt(1000) });
  await expect(cut.install({ retries: 1 })).rejects.toMatchObject({
    code: 'BUILD_UNAVAILABLE',
    message: expect.stringContaining(`ended after 1000 of the pinned ${ARCHIVE.length} bytes`),
  });
  const always = (request, response) => send(request, response, ARCHIVE.subarray(0, 1000));
  await (await oneBuild(ARCHIVE, { always })).refuses('BUILD_VERIFICATION', 'size of 1000 bytes');
});

test("an http download sends the proxy a plain GET, with the mirror's host and the proxy's password", async () => {
  const { install, github } = await oneBuild(ARCHIVE, { asMirror: true });
  const [asked] = [await useProxy(github, { scheme: 'http://me:secret@' }), await install()];
  const { origin, host } = new URL(github.origin);
  expect(asked[0]).toEqual({ origin, host, login: `Basic ${btoa('me:secret')}` });
});

test('a proxy that wants another password is named, and the password is not', async () => {
  const { install } = await oneBuild(ARCHIVE, { asMirror: true });
  const proxy = await listen(status(407));
  vi.stubEnv('http_proxy', proxy.origin.replace('//', '//me:secret@')).stubEnv('no_proxy', '');
  onTestFinished(() => vi.unstubAllEnvs());
  const error = await install({ retries: 0 }).catch((thrown) => thrown);
  expect(error.message).toMatch(/407/);
  expect(inspect(error)).not.toContain('secret');
});
