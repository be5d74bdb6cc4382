// Containers that cannot see each other's processes, as real PID namespaces.
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, start } from '../support/children.mjs';
import { GiB } from './support/cards.mjs';
import { host } from './support/host.mjs';
import { inPidNamespace } from './support/strangers.mjs';

/** Runs each line of its input as the body of an async function, and says when that is done. */
const SERVICE = `require('vramkit').GpuPool.create({ onWarning() {} }).then(async (pool) => {
  const { allocate } = require('vramkit/testing');
  for await (const line of require('node:readline').createInterface(process.stdin))
    console.log(await eval('(async () => {' + line + '})()'));
});`;

function containers(context) {
  const inContainer = (...args) => start('unshare', [...inPidNamespace(context), process.execPath, ...args]);
  return {
    service() {
      const child = inContainer('-e', SERVICE);
      const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
      onTestFinished(() => void child.stdin.end());
      return (line) => child.stdin.write(`${line}\n`) && answers.next();
    },
    /** For each lease, as a new container sees it: what it uses and has held back in GiB, and whether that is an estimate. */
    async figures() {
      const { leases } = JSON.parse((await inContainer(CLI, 'status', '--json').ended).stdout);
      return leases.map(({ devices: [share] }) => [share.usedBytes / GiB, share.heldBackBytes / GiB, share.estimated]);
    },
  };
}

test("each lease has its own figure, from its holder's report, also on the host", async (context) => {
  const { pool } = await host();
  const { service, figures } = containers(context);
  await service()("await pool.acquire({ vram: '8G' }); allocate('2G')");
  await service()("await pool.acquire({ vram: '8G' }); allocate('7G')");
  await expect.poll(figures).toEqual([
    [2, 6, false],
    [7, 1, false],
  ]);
  expect((await pool.status()).leases.map(({ devices }) => devices[0].heldBackBytes / GiB)).toEqual([6, 1]);
});

test('memory that one container frees without a word does not make a loaded neighbour count twice', async (context) => {
  await host();
  const { service, figures } = containers(context);
  const [first, second] = [service(), service()];
  await first("globalThis.lease = await pool.acquire({ vram: '6G' }); globalThis.memory = allocate('6G')");
  await second("await pool.acquire({ vram: '8G' }); allocate('8G')");
  await first('memory.free(); await lease.release()');
  await expect.poll(figures).toEqual([[8, 0, false]]);
});

test("what one container keeps is not credited to another's job", async (context) => {
  await host();
  const { service, figures } = containers(context);
  await service()("await pool.acquire({ vram: '8G' })");
  await service()("await pool.use({ vram: '6G' }, () => allocate('6G'))");
  expect(await figures()).toEqual([[0, 8, false]]);
});

test('a report does not count once the total has changed, or while its holder is blocked', async (context) => {
  await host();
  const { service, figures } = containers(context);
  const holder = service();
  const block = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 15000)';
  await holder("await pool.acquire({ vram: '8G' }); globalThis.memory = allocate('6G'); allocate('1G')");
  await expect.poll(figures).toEqual([[7, 1, false]]);
  await holder(`memory.free(); setImmediate(() => ${block})`);
  expect(await figures()).toEqual([[1, 7, true]]);

  const other = service();
  await other("await pool.acquire({ vram: '4G' }); allocate('3G')");
  await expect.poll(figures).toContainEqual([3, 1, false]);
  await other(`setImmediate(() => ${block})`);
  await expect.poll(async () => (await figures())[1][2]).toBe(true);
});
