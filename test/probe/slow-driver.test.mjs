// A driver that is slow, or never answers, costs its callers a time-out and nobody else anything.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createProbe } from '../../dist/index.js';
import { scratch } from '../support/scratch.mjs';
import { expectReadings, inChild, machine, script, smiOver } from './support/machines.mjs';

const ENVIRONMENTS = {
  nvml: (gpus) => gpus.env,
  'nvidia-smi': (gpus) => ({ VRAMKIT_SOURCE: 'nvidia-smi', VRAMKIT_SMI_PATH: smiOver(gpus) }),
};

function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'latin1'));
  } catch {
    return false;
  }
}

describe.for(Object.keys(ENVIRONMENTS))('over %s', (source) => {
  const on = (faults) => ENVIRONMENTS[source](machine('24G', faults));

  // Order, not time, is asserted: were the loop or libuv's only thread held, the reading would end first.
  test('with a driver that takes a second a call, timers and fs go on', async () => {
    const program = `
      const stop = new AbortController();
      const settled = [];
      const readings = [true, false].map((processes) =>
        require('vramkit').snapshot({ processes, timeoutMs: 100_000, signal: stop.signal }).then(
          () => settled.push('read'), () => settled.push('aborted')));
      for (let turn = 0; turn < 50; turn++) {
        await require('node:timers/promises').setTimeout(2);
        await require('node:fs/promises').readFile('package.json');
      }
      stop.abort();
      await Promise.all(readings);
      return settled;`;
    expect(await inChild(program, { ...on({ delayMs: 1000 }), UV_THREADPOOL_SIZE: '1' })).toEqual([
      'aborted',
      'aborted',
    ]);
  });

  test('a stuck driver gives PROBE_TIMEOUT, and the process exits by itself', async () => {
    const program = `const { snapshot, snapshotSync } = require('vramkit');
      const failures = [await snapshot({ timeoutMs: 200 }).catch((error) => error)];
      try { snapshotSync({ timeoutMs: 200 }); } catch (error) { failures.push(error); }
      return failures.map(({ code, message }) => ({ code, message }));`;
    const timeout = { code: 'PROBE_TIMEOUT', message: expect.stringMatching(/did not answer within 200 ?ms/) };
    expect(await inChild(program, on({ stuck: true }))).toEqual([timeout, timeout]);
  });

  test('a stuck driver collects no threads, children or requests, from one probe or from many', async () => {
    const program = `const { createProbe, snapshot } = require('vramkit');
      const { readdirSync, readFileSync } = require('node:fs');
      const requests = new Set();
      require('node:async_hooks').createHook({
        init: (id, type) => type === 'vramkit:nvml' && requests.add(id),
        destroy: (id) => requests.delete(id),
      }).enable();
      const threads = () => readdirSync('/proc/self/task').length;
      const children = () => readFileSync('/proc/self/task/' + process.pid + '/children', 'latin1').trim();
      const codes = new Set();
      const ask = (probe) => probe.snapshot({ timeoutMs: 5 }).catch(({ code }) => codes.add(code));
      await ask({ snapshot });
      const before = threads();
      for (let turn = 0; turn < 30; turn++) {
        await Promise.all([ask(createProbe()), ...Array.from({ length: 20 }, () => ask({ snapshot }))]);
      }
      // One request is inside the driver.
      while (children() || requests.size > 1) await require('node:timers/promises').setTimeout(10);
      return { codes: [...codes], newThreads: threads() - before };`;
    expect(await inChild(program, on({ stuck: true }))).toEqual({ codes: ['PROBE_TIMEOUT'], newThreads: 0 });
  });

  test('process.exit() does not wait for a stuck call', async () => {
    const program = `require('vramkit').snapshot({ timeoutMs: 1e9 });
      await require('node:timers/promises').setTimeout(100);
      console.log('"left"');
      process.exit();`;
    const gpus = machine('24G', { stuck: true });
    expect(await inChild(program, ENVIRONMENTS[source](gpus))).toBe('left');
  });
});

test('the default time-out is 10 s, after which cudaVersion() gives 0', async () => {
  const program = `const { snapshot, cudaVersion } = require('vramkit');
    return Promise.all([snapshot().catch(({ message }) => message), cudaVersion()]);`;
  expect(await inChild(program, machine('24G', { stuck: true }).env)).toEqual([
    expect.stringMatching(/within 10 ?s/),
    0,
  ]);
});

test('requests that were given up are not put to the driver once it recovers', async () => {
  const gpus = machine('24G');
  // One reading is inside the driver when it sticks, and the other is the last.
  await expectReadings(gpus, 2, async () => {
    gpus.setFaults({ stuck: true });
    for (let turn = 0; turn < 20; turn++) {
      await expect(gpus.probe.snapshot({ processes: false, timeoutMs: 5 })).rejects.toThrow('did not answer');
      expect(() => gpus.probe.snapshotSync({ processes: false, timeoutMs: 5 })).toThrow('did not answer');
    }
    gpus.setFaults({ stuck: false });
    await gpus.probe.snapshot({ processes: false });
  });
});

test('an answer that came in time is not lost to an event loop that was late', async () => {
  const gpus = machine('24G');
  const reading = gpus.probe.snapshot({ timeoutMs: 1 });
  // The driver answers in order, so this returns after the answer above has been sent.
  gpus.probe.snapshotSync();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
  expect((await reading).devices).toHaveLength(1);
});

test('a script around a stuck nvidia-smi is ended together with it', async () => {
  const file = join(scratch(), 'pids');
  const smiPath = script(`sleep 600 &\necho $$ $! > '${file}'\nwait`);
  const stop = new AbortController();
  const reading = createProbe({ source: 'nvidia-smi', smiPath }).snapshot({ signal: stop.signal, timeoutMs: 100_000 });
  await expect.poll(() => readFileSync(file, 'latin1')).toMatch(/\d+ \d+\n/);
  const pids = readFileSync(file, 'latin1').trim().split(' ');
  expect(pids.filter(isRunning)).toEqual(pids);
  stop.abort('enough');
  await expect(reading).rejects.toBe('enough');
  await expect.poll(() => pids.filter(isRunning)).toEqual([]);
});
