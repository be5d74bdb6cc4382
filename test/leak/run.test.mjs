import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { runLeakTest } from '../../dist/leak/index.js';
import { node } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { BRIEF, cards, httpServer, statuses } from './support/rig.mjs';

const run = (options) => runLeakTest({ ...BRIEF, rpm: 1200, probe: cards('24G').probe, ...options });
const fourRequests = (options) => run({ durationMs: 200, ...options });
const never = () => new Promise(() => {});

test('a server that never has memory on what is watched does not pass', async () => {
  const report = await run({ url: (await httpServer()).url });
  expect(report).toMatchObject({ verdict: 'inconclusive', doubts: [expect.stringContaining('No memory was in use')] });
});

describe('a function as the load', () => {
  test('fails when it leaks, and goes through the phases in order', async () => {
    const gpus = cards('24G');
    const phases = new Set();
    const load = () => void gpus.allocate('32M');
    const report = await run({ probe: gpus.probe, load, onProgress: ({ phase }) => phases.add(phase) });
    expect(statuses(report)).toEqual({ peak: 'pass', slope: 'fail', oom: 'skipped', recovery: 'fail' });
    expect([...phases].filter((phase) => phase !== 'draining')).toEqual(['warmup', 'load', 'cooldown']);
  });

  test('passes when it gives its memory back, and leaves nothing running', async () => {
    const source = `
      const { allocate } = require('vramkit/testing');
      const load = () => allocate('1G').free();
      require('vramkit/leak').runLeakTest({ ...${JSON.stringify(BRIEF)}, load }).then((r) => console.log(r.verdict));`;
    expect(await node(source, { env: cards('24G').env }).ended).toMatchObject({ status: 0, stdout: 'pass\n' });
  });

  test('is called on schedule though no call has been answered', async () => {
    const waiting = [];
    const load = ({ index }) =>
      new Promise((resolve) => {
        waiting.push(resolve);
        if (index === 3) for (const answer of waiting) answer();
      });
    expect((await fourRequests({ load })).requests).toMatchObject({ sent: 4, passed: 4 });
  });

  test('is dropped past the limit in flight, and given up on in time', async () => {
    const report = await fourRequests({ load: never, maxInFlight: 3, requestTimeoutMs: 3000 });
    expect(report.requests).toMatchObject({
      sent: 3,
      dropped: 1,
      failures: [{ cause: 'no answer in time', count: 3 }],
    });
    expect(report.notes.join()).toContain('fell short by 1 request');
  });

  test('fails by throwing, or with a Response that is not ok', async () => {
    const load = ({ index }) => {
      if (index === 0) throw new Error('broken');
      return new Response('', { status: index === 1 ? 200 : 503 });
    };
    expect((await fourRequests({ load })).requests.failures).toEqual([
      { cause: 'HTTP 503', count: 2 },
      { cause: 'broken', count: 1 },
    ]);
  });

  test('is cut off by a signal, whose reason is the rejection', async () => {
    const [abort, reason] = [new AbortController(), new Error('enough')];
    const load = () => never(abort.abort(reason));
    await expect(run({ load, durationMs: 3_600_000, signal: abort.signal })).rejects.toBe(reason);
  });

  test('does not pass when a card is lost on the way', async () => {
    const gpus = cards('2x24G');
    const load = ({ index }) => index === 12 && gpus.setFaults({ lostCards: [1] });
    const report = await run({ probe: gpus.probe, load });
    expect([report.verdict, ...report.cards.map((card) => statuses(card).slope)]).toEqual([
      'inconclusive',
      'pass',
      'inconclusive',
    ]);
  });
});

describe('a URL as the load', () => {
  test('carries the method, headers and body, and keeps the password and the query out of the report', async () => {
    const { port, url, seen } = await httpServer();
    const report = await fourRequests({
      url: `http://me:secret@127.0.0.1:${port}/embed?a=1`,
      method: 'put',
      headers: { 'X-Key': 'k' },
      body: '{"text":"é"}',
      healthUrl: '/ready',
    });
    expect(seen.map((one) => `${one.method} ${one.url}`)).toEqual(['GET /ready', ...Array(4).fill('PUT /embed?a=1')]);
    const authorization = `Basic ${btoa('me:secret')}`;
    expect(seen[1].headers).toMatchObject({ 'x-key': 'k', 'content-type': 'application/json', authorization });
    expect(seen[1].body.toString()).toBe('{"text":"é"}');
    expect(report.target).toBe(`${url}/embed?a=***`);
  });

  test('carries a form with its files', async () => {
    const { url, seen } = await httpServer();
    const path = join(scratch(), 'cat.png');
    writeFileSync(path, 'pixels');
    await fourRequests({ url, form: { model: 'small' }, files: { image: path } });
    const form = await new Response(seen[0].body, { headers: seen[0].headers }).formData();
    const image = form.get('image');
    expect([form.get('model'), image.name, image.type, await image.text()]).toEqual([
      'small',
      'cat.png',
      'image/png',
      'pixels',
    ]);
  });

  test('keeps its headers from a metrics page elsewhere', async () => {
    const [service, metrics] = [await httpServer(), await httpServer()];
    const report = await run({
      url: service.url,
      headers: { 'x-key': 'k' },
      metricsUrl: metrics.url,
      oomMetric: 'oom',
    });
    expect(metrics.seen[0].headers).not.toHaveProperty('x-key');
    expect([report.verdict, statuses(report).oom]).toEqual(['inconclusive', 'inconclusive']);
  });

  test('counts a streamed answer to its last byte', async () => {
    const { url } = await httpServer((_, response) => response.write('a', () => sleep(120).then(() => response.end())));
    expect((await fourRequests({ url })).requests.latency.p50Ms).toBeGreaterThan(100);
  });

  test('follows no redirect', async () => {
    const { url } = await httpServer((_, response) => response.writeHead(307, { location: '/new' }).end());
    expect((await fourRequests({ url })).requests.failures).toEqual([
      { cause: 'HTTP 307, a redirect to /new', count: 4 },
    ]);
  });

  test('cannot start when nothing listens', async () => {
    const { url, close } = await httpServer();
    close();
    await expect(run({ url })).rejects.toMatchObject({ code: 'TARGET_UNAVAILABLE' });
  });
});

test.each([
  ['nothing to test', () => ({})],
  ['Did you mean "durationMs"', (url) => ({ url, duration: 5 })],
  ['options.rpm: expected a number', (url) => ({ url, rpm: 0 })],
  ['options.url: expected a URL', () => ({ url: 'embed' })],
  ['options.load cannot be used with options.url', (url) => ({ url, load: never })],
  ['options.oomMetric needs options.metricsUrl', (url) => ({ url, oomMetric: 'oom' })],
  ['a header cannot be sent', (url) => ({ url, headers: { 'x-key': 'a\nb' } })],
  ['cannot send', (url) => ({ url, files: { file: join(scratch(), 'absent.wav') } })],
  ['it holds no WAV files', (url) => ({ url, preset: 'parakeet', audioDir: scratch() })],
  ['it is a folder', (url) => ({ url, record: scratch() })],
])('refuses before any request: %s', async (words, options) => {
  const { url, seen } = await httpServer();
  await expect(run(options(url))).rejects.toMatchObject({
    code: 'INVALID_OPTION',
    message: expect.stringContaining(words),
  });
  expect(seen).toEqual([]);
});
