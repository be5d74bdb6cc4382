// Puts the addon through all that can race: `node workout.cjs PACKAGE [ODD_DRIVER...]`. It prints "survived".
const { deepStrictEqual, rejects, throws } = require('node:assert');
const { once } = require('node:events');
const { closeSync, openSync } = require('node:fs');
const { join } = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker } = require('node:worker_threads');

const [root, ...oddDrivers] = process.argv.slice(2);
const { simulateGpus } = require(join(root, 'dist/testing'));
const { createProbe, snapshotSync } = require(root);

const WORKER = `
  const { parentPort, workerData: { root, blocking, direct } } = require('node:worker_threads');
  const { snapshot, snapshotSync } = require(root);
  const { allocate } = require(root + '/dist/testing');
  const ask = (options) => snapshot({ fresh: true, ...options }).catch(() => {}).then(() => ask(options));
  for (const options of [{}, { telemetry: true }, { processes: false, timeoutMs: 1 }]) ask(options);
  allocate('1M').free();
  parentPort.postMessage('asking');
  if (direct) setInterval(() => snapshotSync({ timeoutMs: Infinity }), 1);
  while (blocking) try { snapshotSync({ timeoutMs: 20 }); } catch {}`;

async function endWorkersMidCall(count, direct) {
  const endOne = async (_, number) => {
    const worker = new Worker(WORKER, { eval: true, workerData: { root, blocking: number % 3 === 2, direct } });
    await once(worker, 'message');
    await sleep(number * 3);
    await worker.terminate();
  };
  await Promise.all(Array.from({ length: count }, endOne));
}

async function main() {
  const gpus = simulateGpus([{ memory: '24G' }, { memory: '80G', mig: ['40G', '10G'] }, { memory: '8G' }]);
  Object.assign(process.env, gpus.env);
  for (const faults of [{ stuck: true }, { stuck: false, delayMs: 1 }, { delayMs: 0 }]) {
    gpus.setFaults(faults);
    await endWorkersMidCall(6, !faults.stuck);
  }

  gpus.allocate('1G');
  const healthy = snapshotSync();
  for (const faults of [{ oldSymbols: true }, { lostCards: [1] }, { lostCards: [0, 1, 2] }, { driver: 'missing' }]) {
    gpus.setFaults(faults);
    await Promise.allSettled([{}, { telemetry: true }].map((options) => gpus.probe.snapshot(options)));
  }
  gpus.setFaults({ oldSymbols: false, lostCards: [], driver: 'working' });
  deepStrictEqual(await gpus.probe.snapshot(), healthy);
  const { shutdowns } = gpus.counters();

  for (const nvmlPath of oddDrivers) await createProbe({ source: 'nvml', nvmlPath }).snapshot({ telemetry: true });

  const { addon } = require(join(root, 'dist/native')).native();
  const files = [0, 1].map(() => openSync(gpus.env.VRAMKIT_SIMULATE_FILE, 'r'));
  deepStrictEqual([addon.tryLock(files[0], true), addon.tryLock(files[1], true)], [true, false]);
  addon.unlock(files[0]);
  for (const fd of files) closeSync(fd);

  // The driver's thread ends, another takes over, and the process exits with that one stuck.
  while (gpus.counters().shutdowns === shutdowns) await sleep(100);
  deepStrictEqual(snapshotSync(), healthy);
  gpus.setFaults({ stuck: true });
  await rejects(gpus.probe.snapshot({ timeoutMs: 20 }), { code: 'PROBE_TIMEOUT' });
  throws(() => snapshotSync({ timeoutMs: 20 }), { code: 'PROBE_TIMEOUT' });
  gpus.close();
  console.log('survived');
}

main();
