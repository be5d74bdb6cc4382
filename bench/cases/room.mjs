// How much of a 24 GiB card a newcomer cannot have, though no lease has it, while two services and some jobs take turns.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const GiB = 1024 ** 3;
const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const CLI = [process.execPath, 'dist/cli/main.js'];
/** The sizes of each service's models, in GiB. The first of the first is pinned. */
const MODELS = [
  [3, 6, 9, 14],
  [4, 8, 12],
];
const DRAWS = fc.sample(fc.noBias(fc.tuple(fc.nat(1), fc.nat(11))), { seed: 1, numRuns: 23 });
/** Every sixth step is a job. The card is then left alone for longer than an ended job still counts. */
const isJob = (step) => step % 6 === 5;

/** Uses the model that each line of its input names. A model fills nine tenths of its size. */
const service = (sizes) => `require('vramkit').GpuPool.create().then(async (pool) => {
  const cache = new (require('vramkit/models').ModelCache)({ pool });
  const load = (size) => require('vramkit/testing').allocate(size * 920 + 'M');
  for (const size of [${sizes}])
    cache.define(String(size), { vram: size + 'G', pinned: size === 3, load: () => load(size), unload: (m) => m.free() });
  for await (const name of require('node:readline').createInterface(process.stdin))
    console.log(await cache.use(name, () => 'served', { timeoutMs: 12000 }).catch(({ code }) => code));
});`;

/** `prefix` is the command that each process is started under. Returns the GiB lost after each step. */
async function lostRoom(prefix) {
  const command = (...words) => [[...prefix, ...words][0], [...prefix, ...words].slice(1)];
  const run = (...words) => execFileSync(...command(...CLI, ...words), { cwd: ROOT });
  const services = MODELS.map((sizes) => {
    const child = spawn(...command(process.execPath, '-e', service(sizes)), { cwd: ROOT });
    return {
      sizes,
      child,
      ended: once(child, 'close'),
      answers: createInterface(child.stdout)[Symbol.asyncIterator](),
    };
  });
  const lost = [];
  try {
    for (const [step, [which, model]] of [[0, 0], ...DRAWS].entries()) {
      const { sizes, child, answers } = services[which];
      const size = sizes[model % sizes.length];
      const job = `require('vramkit/testing').allocate('${size * 920}M'); setTimeout(() => {}, 300)`;
      if (isJob(step)) run('run', '--quiet', '--vram', `${size}G`, '--wait', '12s', '--', process.execPath, '-e', job);
      else {
        child.stdin.write(`${size}\n`);
        const { value } = await answers.next();
        if (value !== 'served') throw new Error(`a model of ${size} GiB was not served: ${value}`);
      }
      await sleep(isJob(step) ? 5000 : 1000);
      const { devices, leases } = JSON.parse(run('status', '--json'));
      const { totalBytes, freeBytes } = devices[0].memory;
      const total = (bytesOf) => leases.reduce((bytes, lease) => bytes + bytesOf(lease), 0);
      const availableBytes = freeBytes - total((lease) => lease.devices[0].heldBackBytes);
      lost.push((totalBytes - total((lease) => lease.vramBytes) - availableBytes) / GiB);
    }
  } finally {
    for (const { child } of services) child.stdin.end();
    await Promise.all(services.map(({ ended }) => ended));
  }
  return lost;
}

async function measure(where, { prefix = [], faults = {} }, goals) {
  const lost = await onSimulatedHost('24G', (gpus) => {
    gpus.setFaults(faults);
    return lostRoom(prefix);
  });
  if (Math.min(...lost) < 0) throw new Error(`the card was overbooked ${where}`);
  const beside = 'the card less its reservations';
  const mean = lost.reduce((a, b) => a + b) / lost.length;
  return [
    row({ work: `GiB of room lost ${where}, on average`, beside, value: mean, atMost: goals.mean }),
    row({ work: `GiB of room lost ${where}, at most`, beside, value: Math.max(...lost), atMost: goals.most }),
  ];
}

const CONTAINER = ['unshare', '--map-root-user', '--pid', '--fork', '--mount-proc', '--kill-child'];

export default async () => [
  ...(await measure('between containers', { prefix: CONTAINER }, { mean: 0.25, most: 0.5 })),
  ...(await measure('where the driver gives no sizes', { faults: { unknownSizes: true } }, { mean: 1.2, most: 6 })),
  ...(await measure('where the driver lists nobody', { faults: { hideProcesses: true } }, { mean: 1.2, most: 6 })),
];
