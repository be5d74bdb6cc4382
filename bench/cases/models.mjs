// The model cache: a warm call, a hand-over to another process, and how often a skewed trace loads a model.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuPool } from '../../dist/index.js';
import { ModelCache } from '../../dist/models/index.js';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

/** Longer than a model stays marked busy after a call. */
const PAUSE_MS = 25;
const SIZES_GIB = [2, 3, 4, 6, 8, 9, 12, 14];
const TRACES = 5;
const CALLS = 400;

const SERVER = `
  const server = require('node:http').createServer((_, response) => response.end('{}'));
  server.listen(0, '127.0.0.1', () => process.send(server.address().port));
  process.on('disconnect', () => process.exit());`;

// On Linux and Windows, hrtime is one clock for all processes.
const WAITER = `
  require('vramkit').GpuPool.create().then((pool) =>
    process.on('message', async () => {
      const askedAt = process.hrtime.bigint();
      const heldAt = await pool.use({ vram: '16G' }, () => process.hrtime.bigint());
      process.send([askedAt, heldAt].map(String));
    }).send('ready'));`;

const child = (source) =>
  spawn(process.execPath, ['-e', source], { cwd: new URL('../..', import.meta.url), stdio: ['ignore', 1, 2, 'ipc'] });

const model = (gpus, vram, onUnload) => ({
  vram,
  load: (lease) => gpus.allocate(vram, { device: lease.device.uuid }),
  unload(memory) {
    onUnload?.();
    memory.free();
  },
});

async function withCache(work) {
  const pool = await GpuPool.create({ scope: 'host' });
  const cache = new ModelCache({ pool });
  try {
    return await work(cache);
  } finally {
    await cache.close();
    await pool.close();
  }
}

async function meanUs(count, work) {
  const start = performance.now();
  for (let done = 0; done < count; done++) await work();
  return ((performance.now() - start) * 1000) / count;
}

async function warmRows(cache, gpus) {
  const server = child(SERVER);
  const [port] = await once(server, 'message');
  cache.define('warm', model(gpus, '1G'));
  const use = () => cache.use('warm', () => {});
  const request = async () => (await fetch(`http://127.0.0.1:${port}`)).text();
  const [steady, sparse] = [[], []];
  while (steady.length < 31) steady.push([await meanUs(2000, use), await meanUs(200, request)]);
  const afterPause = (work) => sleep(PAUSE_MS).then(() => meanUs(1, work));
  while (sparse.length < 101) sparse.push([await afterPause(use), await afterPause(request)]);
  server.disconnect();
  await cache.unload('warm');

  const compare = (work, rounds, atMost) => {
    const [useUs, requestUs] = [0, 1].map((column) => median(rounds.slice(1).map((round) => round[column])));
    const beside = `a loopback \`fetch\`: ${requestUs.toFixed(0)} µs`;
    return row({ work: `${work}: ${useUs.toFixed(1)} µs`, beside, value: useUs / requestUs, atMost });
  };
  return [compare('a warm `use`', steady, 0.02), compare('the first after a pause', sparse, 0.02)];
}

async function handOverRow(cache, gpus) {
  const waiter = child(WAITER);
  await once(waiter, 'message');
  let unloadedAt;
  cache.define(
    'idle',
    model(gpus, '16G', () => {
      unloadedAt = process.hrtime.bigint();
    }),
  );
  const [sinceUnload, sinceAsking] = [[], []];
  while (sinceUnload.length < 100) {
    await cache.use('idle', () => {});
    await sleep(PAUSE_MS + (sinceUnload.length % 20));
    waiter.send('ask');
    const [askedAt, heldAt] = (await once(waiter, 'message'))[0].map(BigInt);
    sinceUnload.push(Number(heldAt - unloadedAt) / 1e6);
    sinceAsking.push(Number(heldAt - askedAt) / 1e6);
  }
  waiter.disconnect();
  return row({
    work: `from an instant \`unload\` until another process holds, in ms; the slowest of 100: ${Math.max(...sinceUnload).toFixed(1)}`,
    beside: `from its request: ${median(sinceAsking).toFixed(1)} ms`,
    value: median(sinceUnload),
    atMost: 20,
  });
}

/** The sizes that the calls ask for. The model of rank k gets 1/k of the first one's share, and ranks are drawn. */
function skewedTrace(seed) {
  let state = seed * 1_000_003;
  const random = () => {
    state = (state * 48271) % 0x7fffffff;
    return state / 0x7fffffff;
  };
  const left = [...SIZES_GIB];
  const ranked = SIZES_GIB.map(() => left.splice(Math.floor(random() * left.length), 1)[0]);
  const tickets = ranked.flatMap((size, rank) => Array(840 / (rank + 1)).fill(size));
  return Array.from({ length: CALLS }, () => tickets[Math.floor(random() * tickets.length)]);
}

/** Each of two cards holds one model, and the least recently used is replaced. */
function loadsWithOneModelACard(trace) {
  let [loaded, loads] = [[], 0];
  for (const size of trace) {
    if (!loaded.includes(size)) loads++;
    loaded = [size, ...loaded.filter((other) => other !== size)].slice(0, 2);
  }
  return loads;
}

async function traceRow(gpus) {
  const results = [];
  for (let seed = 1; seed <= TRACES; seed++) {
    const trace = skewedTrace(seed);
    const loads = await withCache(async (cache) => {
      for (const size of SIZES_GIB) cache.define(`${size}G`, model(gpus, `${size}G`));
      for (const size of trace) await cache.use(`${size}G`, () => sleep(1));
      return cache.status().reduce((total, each) => total + each.loads, 0);
    });
    results.push([loads, loadsWithOneModelACard(trace)]);
  }
  const [ours, theirs] = [0, 1].map((column) => results.reduce((total, result) => total + result[column], 0));
  const worst = Math.max(...results.map(([loads, plain]) => loads / plain));
  return row({
    work: `${TRACES * CALLS} skewed calls, 8 models, 2 cards: ${ours} loads; the worst trace's ratio: ${worst.toFixed(2)}`,
    beside: `one model a card: ${theirs}`,
    value: ours / theirs,
    atMost: 0.5,
  });
}

export default async () => [
  ...(await onSimulatedHost('24G', (gpus) => withCache((cache) => warmRows(cache, gpus)))),
  await onSimulatedHost('24G', (gpus) => withCache((cache) => handOverRow(cache, gpus))),
  await onSimulatedHost('2x24G', traceRow),
];
