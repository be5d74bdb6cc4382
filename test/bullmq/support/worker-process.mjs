// A worker on the simulated cards of its environment. Its options are its first argument, as JSON.
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuWorker } from '../../../dist/bullmq/index.js';
import { allocate } from '../../../dist/testing/index.js';

const { hang, connection, ...options } = JSON.parse(process.argv[2]);

/** Like a model server, it allocates some time after it has started. */
async function processor({ id, data: { vram, ms } }, lease) {
  if (hang) return new Promise(() => console.log(`holding ${id}`));
  await sleep(ms / 2);
  const memory = allocate(vram, { device: lease.device.uuid });
  await sleep(ms / 2);
  memory.free();
  return options.host;
}

const worker = new GpuWorker('jobs', processor, { ...options, connection: { ...connection, retryStrategy: () => 50 } });
process.stdin.resume().once('end', () => worker.close());
await worker.waitUntilReady();
console.log('ready');
