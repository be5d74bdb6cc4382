import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAddress } from '../../dist/metrics/address.js';
import { CATALOGUE } from '../../dist/metrics/catalogue.js';
import { machine, noDriver, noLedger } from '../match/machines.mjs';
import { node, ROOT, start, vramkit } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';

const GiB = 1024 ** 3;
const envOf = (gpus, env) => ({ env: { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined, ...env } });
const seriesOf = (page) => page.split('\n').filter((line) => /^\w/.test(line));

/** The values of the series of one metric whose labels hold `text`. */
const values = (page, name, text = '') =>
  seriesOf(page)
    .filter((line) => line.split(/[{ ]/)[0] === `vramkit_${name}` && line.includes(text))
    .map((line) => Number(line.split(' ').at(-1)));

async function scrape(gpus, env) {
  const { status, stdout } = await vramkit(['metrics'], envOf(gpus, env)).ended;
  expect(status).toBe(0);
  return stdout;
}

/** Runs `body`, which has `pool` and `allocate`, in a process that then stays. */
async function holder(gpus, body) {
  const source = `const { allocate } = require('vramkit/testing');
    require('vramkit').GpuPool.create().then(async (pool) => { ${body}; console.log('ready'); setInterval(() => {}, 1e3); })`;
  await node(source, envOf(gpus)).says('ready');
}

async function serve(gpus, address = '0') {
  const server = vramkit(['metrics', '--listen', address], envOf(gpus));
  await server.says('/metrics');
  return { server, url: /http:\S+/.exec(server.output.stderr)[0] };
}

test("metricsText() gives the command's page, and leaves a service's own registry alone", async () => {
  const gpus = machine('24G,8G');
  const source = `const { metricsText, metricsContentType } = require('vramkit/metrics');
    metricsText().then(async (page) => {
      const own = await require('prom-client').register.getMetricsAsJSON();
      const wrong = await metricsText({ timeout: 1 }).catch(({ code }) => code);
      console.log(JSON.stringify({ page, metricsContentType, own, wrong }));
    })`;
  const { page, ...rest } = JSON.parse((await node(source, envOf(gpus)).ended).stdout);
  expect(values(page, 'gpu_memory_total_bytes')).toEqual([24 * GiB, 8 * GiB]);
  const steady = (text) => text.replace(/^vramkit_probe_duration.*/m, '');
  expect(steady(page)).toBe(steady(await scrape(gpus)));
  expect(rest).toEqual({
    metricsContentType: 'text/plain; version=0.0.4; charset=utf-8',
    own: [],
    wrong: 'INVALID_OPTION',
  });
});

test('metricsText() shows a missing driver on the page, and warns of it once', async () => {
  const source = `const read = () => require('vramkit/metrics').metricsText({ onWarning: ({ code }) => console.error(code) });
    read().then(read).then(console.log)`;
  const { stdout, stderr } = await node(source, envOf(noDriver())).ended;
  expect([values(stdout, 'probe_up'), stderr]).toEqual([[0], 'NVML_UNAVAILABLE\nSMI_UNAVAILABLE\n']);
});

test('it gives memory, reservations, leases and waiters, and marks every series as simulated', async () => {
  const gpus = machine('24G,8G');
  await holder(
    gpus,
    `await pool.acquire({ vram: '10G', label: 'train' }); await pool.acquire({ vram: '10G', label: 'train' });
     allocate('3G'); await new Promise((onWait) => pool.acquire({ vram: '12G', onWait }))`,
  );
  const page = await scrape(gpus);
  const expected = {
    probe_up: [1],
    ledger_up: [1],
    gpu_memory_total_bytes: [24 * GiB, 8 * GiB],
    gpu_memory_used_bytes: [3 * GiB, 0],
    gpu_memory_free_bytes: [21 * GiB, 8 * GiB],
    gpu_leases: [2, 0],
    gpu_reservation_bytes: [20 * GiB, 0],
    gpu_held_back_bytes: [17 * GiB, 0],
    lease_reservation_bytes: [20 * GiB],
    leases: [2],
    waiters: [1],
    waiting_bytes: [12 * GiB],
    // The driver gives one figure for both leases, so neither has one of its own.
    lease_used_bytes: [],
  };
  expect(Object.fromEntries(Object.keys(expected).map((name) => [name, values(page, name)]))).toEqual(expected);
  expect(values(page, 'longest_wait_seconds')[0]).toBeGreaterThan(0);
  expect(seriesOf(page).filter((line) => !line.includes('simulated="true"'))).toEqual([]);
});

test("a nested lease does not add to its parent's reservation", async () => {
  const gpus = machine('24G');
  const nest = `process.env.VRAMKIT_LEASE = (await pool.acquire({ vram: '10G' })).id; await pool.acquire({ vram: '4G' })`;
  await holder(gpus, nest);
  expect(values(await scrape(gpus), 'gpu_reservation_bytes')).toEqual([10 * GiB]);
});

test("a lost card's memory is left out, and the other's is not", async () => {
  const page = await scrape(machine('24G,8G', { lostCards: [0] }));
  expect(values(page, 'gpu_up')).toEqual([0, 1]);
  expect(values(page, 'gpu_memory_free_bytes')).toEqual([8 * GiB]);
  expect(values(page, 'probe_warnings', 'DEVICE_UNREADABLE')).toEqual([1]);
});

test('usage that cannot be tied to a lease is left out', async () => {
  const gpus = machine('24G', { hideProcesses: true });
  await holder(gpus, `await pool.acquire({ vram: '10G' }); allocate('3G')`);
  const page = await scrape(gpus);
  expect(values(page, 'lease_reservation_bytes')).toEqual([10 * GiB]);
  expect(page).not.toContain('lease_used_bytes');
});

test('a ledger that cannot be read gives no count of leases', async () => {
  const page = await scrape(machine('24G'), noLedger());
  expect(values(page, 'ledger_up')).toEqual([0]);
  expect(values(page, 'gpu_memory_total_bytes')).toEqual([24 * GiB]);
  expect(page).not.toMatch(/_leases|_waiters|_reservation_bytes/);
});

test.each([{}, { VRAMKIT_SOURCE: 'nvml' }])('with no driver and %j the probe is down', async (env) => {
  const page = await scrape(machine('24G'), { ...noDriver(), ...env });
  expect(page).toContain('\nvramkit_probe_up 0\n');
  expect(page).not.toMatch(/vramkit_gpu_|driver_info|simulated/);
});

test('promtool passes a page with odd characters in names and labels', async (context) => {
  const promtool = needProgram(context, 'promtool', "Debian's prometheus package");
  const gpus = machine([
    { memory: '24G', name: 'A "B" \\n\n\x1b[2J 卡} 1' },
    { memory: '80G', mig: ['10G', '20G'] },
  ]);
  const labels = ['"} 1\nvramkit_leases 9', 'a\\', '{,=#', '猫🐈', 'x\ud800', 'x\ud801', 'x\0', ''];
  await holder(gpus, `for (const label of ${JSON.stringify(labels)}) await pool.acquire({ vram: '1G', label })`);
  const page = await scrape(gpus);
  const check = (text) => {
    const child = start(promtool, ['check', 'metrics']);
    child.stdin.end(text);
    return child.ended;
  };
  expect(await check(page)).toMatchObject({ status: 0, stdout: '', stderr: '' });
  expect((await check(page.replaceAll('\\"', '"'))).status).not.toBe(0);

  expect(values(page, 'leases')).toEqual([labels.length]);
  expect(values(page, 'gpu_memory_total_bytes', 'slice=')).toEqual([10 * GiB, 20 * GiB]);
  expect(values(page, 'lease_reservation_bytes', 'label="x\ufffd"')).toEqual([3 * GiB]);
  expect(page).toContain('label="猫🐈"');
  expect(page).not.toContain('\x1b');
  const names = seriesOf(page).map((line) => line.replace(/ \S+$/, ''));
  expect(new Set(names).size).toBe(names.length);
});

test('a port alone is served on loopback, from a new reading each time', async () => {
  const gpus = machine('24G');
  const { server, url } = await serve(gpus);
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/metrics$/);
  const first = await fetch(url);
  expect(first.headers.get('content-type')).toBe('text/plain; version=0.0.4; charset=utf-8');
  expect(values(await first.text(), 'gpu_memory_used_bytes')).toEqual([0]);
  gpus.allocate('5G');
  expect(values(await (await fetch(url)).text(), 'gpu_memory_used_bytes')).toEqual([5 * GiB]);
  expect((await fetch(new URL('/', url))).status).toBe(404);
  expect((await fetch(url, { method: 'POST' })).status).toBe(405);

  const second = await vramkit(['metrics', '--listen', new URL(url).host], envOf(gpus)).ended;
  expect(second).toMatchObject({ status: 2, stderr: expect.stringContaining('Another program has that port') });
  server.kill('SIGTERM');
  if (process.platform !== 'win32') expect(await server.ended).toMatchObject({ status: 0, stdout: '' });
});

test('a stuck driver shows as down, with no old figures, and the server recovers', async () => {
  const gpus = machine('24G');
  const { url } = await serve(gpus);
  gpus.setFaults({ stuck: true });
  const page = await (await fetch(url, { headers: { 'x-prometheus-scrape-timeout-seconds': '0.25' } })).text();
  expect(values(page, 'probe_up')).toEqual([0]);
  expect(values(page, 'probe_warnings', 'PROBE_TIMEOUT')).toEqual([1]);
  expect(values(page, 'probe_duration_seconds')[0]).toBeLessThan(10);
  expect(page).not.toContain('vramkit_gpu_');
  gpus.setFaults({ stuck: false });
  expect(values(await (await fetch(url)).text(), 'probe_up')).toEqual([1]);
});

test.each([
  ['9835', '127.0.0.1'],
  [':9835', '127.0.0.1'],
  ['0.0.0.0:9835', '0.0.0.0'],
  ['[::1]:9835', '::1'],
  ['localhost:9835', 'localhost'],
])('%s names the host %s', (text, host) => {
  expect(parseAddress(text, '--listen')).toEqual({ host, port: 9835 });
});

test.each(['', 'localhost', '65536', '::1:80', 'http://localhost:80', '80.5'])('--listen "%s" is refused', (text) => {
  expect(() => parseAddress(text, '--listen')).toThrow('--listen: expected PORT or HOST:PORT');
});

test.each([[[]], [['--listen', '0']]])('a wrong setting ends %j at once', async (args) => {
  const ended = await vramkit(['metrics', ...args], { env: { VRAMKIT_SIMULATE: 'many' } }).ended;
  expect(ended).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining('VRAMKIT_SIMULATE') });
});

test('the manual lists every metric, and no other', () => {
  const manual = readFileSync(join(ROOT, 'docs/metrics.md'), 'utf8');
  const listed = [...manual.matchAll(/^\| `vramkit_(\w+)`/gm)].map(([, name]) => name);
  expect(listed).toEqual(Object.keys(CATALOGUE));
});
