import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inChild, machine } from '../probe/support/machines.mjs';
import { ROOT, start } from '../support/children.mjs';

test('workers can be ended mid-call on a quick, slow or stuck driver, and others read on', async () => {
  const { ended } = start(process.execPath, [join(ROOT, 'test/native/support/workout.cjs'), ROOT]);
  expect(await ended).toEqual({ status: 0, signal: null, stdout: 'survived\n', stderr: '' });
});

// Node unloads an addon with the last thread that loaded it, here while the driver's thread is inside our code.
test('the only worker that loaded the addon can be ended mid-call', async () => {
  const gpus = machine('24G', { delayMs: 20 });
  const program = `const { Worker } = require('node:worker_threads');
    const { once } = require('node:events');
    const ask = "const { parentPort } = require('node:worker_threads'); const reading = require('vramkit').snapshot();";
    const first = new Worker(ask + 'setTimeout(() => parentPort.postMessage(0), 30)', { eval: true });
    await once(first, 'message');
    await first.terminate();
    await require('node:timers/promises').setTimeout(500);
    const second = new Worker(ask + 'reading.then((snapshot) => parentPort.postMessage(snapshot))', { eval: true });
    return (await once(second, 'message'))[0].devices.length;`;
  expect(await inChild(program, gpus.env)).toBe(1);
  expect(gpus.counters().starts).toBe(1);
});
