// A service under constant load, which appends a line to LOG for all that happens: node chaos-service.cjs LOG SEED
const { appendFileSync } = require('node:fs');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { GpuPool } = require('vramkit');
const { ModelCache } = require('vramkit/models');
const { allocate } = require('vramkit/testing');

const [log, seed] = process.argv.slice(2);
const note = (line) => appendFileSync(log, `${line}\n`);
let state = Number(seed);
function below(limit) {
  state = (state * 48271) % 0x7fffffff;
  return state % limit;
}

const inProcess = (vram) => ({
  vram,
  async load(lease) {
    await sleep(5 + below(40));
    return { memory: allocate(vram, { device: lease.device.uuid }), inUse: 0 };
  },
  async unload(model) {
    note(model.inUse > 0 ? 'wrong: unloaded in use' : 'unloaded');
    model.isGone = true;
    await sleep(below(10));
    model.memory.free();
  },
});

async function job(model) {
  if (model.url) {
    note(`server ${model.pid}`);
    await sleep(below(30));
    return (await fetch(model.url)).json();
  }
  if (model.isGone) note('wrong: used after unload');
  model.inUse++;
  await sleep(below(30));
  model.inUse--;
}

async function main() {
  const cache = new ModelCache({ pool: await GpuPool.create({ scope: 'host', backfillMs: 300 }), backfillMs: 100 });
  for (const vram of ['3G', '7G', '11G', '18G']) cache.define(vram, inProcess(vram));
  cache.define('server', {
    vram: '9G',
    command: process.execPath,
    args: ({ port }) => [join(__dirname, 'server.cjs'), port, '{"size": "9G", "readyAfterMs": 20}'],
  });
  const names = cache.status().map(({ name }) => name);
  let goesOn = true;
  process.stdin.resume().on('end', () => {
    goesOn = false;
  });
  async function caller() {
    while (goesOn) {
      await cache.use(names[below(names.length)], job).then(
        () => note('served'),
        (error) => note(`wrong: ${JSON.stringify(error.message)}`),
      );
      await sleep(below(40));
    }
  }
  note('started');
  await Promise.all([caller(), caller(), caller()]);
  await cache.close();
}

main();
