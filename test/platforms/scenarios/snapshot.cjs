// The addon reads a card, also from a worker thread, and locks a file. It starts no other process, which qemu
// could not, and uses nothing that Debian's arm64 Node 18 lacks.
const assert = require('node:assert/strict');
const { once } = require('node:events');
const { existsSync, openSync } = require('node:fs');
const { join } = require('node:path');
const { Worker } = require('node:worker_threads');
const { snapshot, snapshotSync } = require('vramkit');
const { allocate, simulateGpus } = require('vramkit/testing');
const { native } = require('../../../dist/native.js');
const { GiB, scenario } = require('./stage.cjs');

scenario(async (folder) => {
  // First, so that the worker's end would unload the addon under the driver's thread if it could.
  const source = `require(${JSON.stringify(require.resolve('vramkit'))}).snapshot({ timeoutMs: 60000 })
    .then(({ source }) => require('node:worker_threads').parentPort.postMessage(source))`;
  const worker = new Worker(source, { eval: true });
  assert.deepEqual(await once(worker, 'message'), ['nvml']);
  await worker.terminate();

  console.log(`${process.execPath} loads ${native().file}`);
  allocate('5G');
  for (const { source, simulated, warnings, devices } of [await snapshot(), snapshotSync()]) {
    assert.deepEqual({ source, simulated, warnings }, { source: 'nvml', simulated: true, warnings: [] });
    const [{ memory, processes }] = devices;
    assert.deepEqual(memory, { totalBytes: 24 * GiB, usedBytes: 5 * GiB, freeBytes: 19 * GiB, reservedBytes: 0 });
    assert.deepEqual(
      processes.map(({ pid, usedBytes }) => [pid, usedBytes]),
      [[process.pid, 5 * GiB]],
    );
  }

  const gpus = simulateGpus('8G');
  gpus.allocate('1G');
  assert.equal(gpus.probe.snapshotSync().devices[0].memory.freeBytes, 7 * GiB);
  gpus.close();
  assert.equal(existsSync(gpus.env.VRAMKIT_SIMULATE_FILE), false);

  // An exception has to cross the C++ runtime that the addon carries.
  assert.throws(() => native().addon.tryLock(-1, true), /flock|LockFileEx/);

  const { tryLock, unlock } = native().addon;
  const [one, other] = ['w', 'r'].map((flags) => openSync(join(folder, 'lock'), flags));
  assert.deepEqual([tryLock(one, true), tryLock(other, false)], [true, false]);
  unlock(one);
  assert.equal(tryLock(other, true), true);
});
