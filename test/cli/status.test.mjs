import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GiB, waiting } from '../leases/support/cards.mjs';
import { host } from '../leases/support/host.mjs';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

async function busyHost() {
  const cards = [
    { memory: '24G', reserved: '400M', name: 'A card with a very long name '.repeat(2) },
    { memory: '80G', mig: ['40G', '20G'] },
    { memory: '8G' },
  ];
  const busy = await host(cards, { lostCards: [2] });
  await busy.pool.acquire({
    vram: '16G',
    devices: [0],
    resident: true,
    label: '\x1b]0;a label that would set the title\x07',
  });
  busy.gpus.allocate('6G');
  await waiting(busy.pool, { vram: '12G', devices: [0], label: 'next' });
  return busy;
}

test('the page fits 80 columns, says that it is simulated, and steers no terminal', async () => {
  await busyHost();
  const { status, stdout } = await vramkit([]).ended;
  expect(status).toBe(0);
  expect(stdout.split('\n').filter((line) => line.length > 80 || /\p{Cc}/u.test(line))).toEqual([]);
  expect(stdout).toMatch(/^Simulated GPUs/);
  expect(stdout).toContain(
    `${'█'.repeat(6)}${'▒'.repeat(10)}${'·'.repeat(8)}  17.61 GiB free of 24 GiB, 10 GiB held back`,
  );
  expect(stdout).toMatch(new RegExp(`${process.pid} +6 GiB +\\S`));
  expect(stdout).toMatch(/16 GiB +6 GiB resident/);
  expect(stdout).toMatch(/1 +next .*\n +needs 12 GiB: GPU 0 has 7.61 GiB available/);
  expect(stdout).toMatch(/MIG on, 2 slices\nGPU 1 slice 0.*memory unknown.*warning: /s);
});

test('--json is the snapshot with leases and waiting', async () => {
  await busyHost();
  expect(JSON.parse((await vramkit(['--json']).ended).stdout)).toMatchObject({
    source: 'nvml',
    simulated: true,
    devices: [{ memory: { usedBytes: 6 * GiB } }, { index: 1 }, { memory: null }],
    leases: [{ pid: process.pid, vramBytes: 16 * GiB, devices: [{ usedBytes: 6 * GiB, heldBackBytes: 10 * GiB }] }],
    waiting: [{ label: 'next', position: 1, devices: expect.arrayContaining([expect.stringMatching(/^GPU-/)]) }],
  });
});

test('--watch follows the cards, through a failure of the driver, until nobody reads', async () => {
  const { gpus } = await host();
  const watcher = vramkit(['status', '--watch']);
  await watcher.says('24 GiB free');
  gpus.setFaults({ lostCards: [0] });
  await watcher.says('warning');
  gpus.setFaults({ lostCards: [] });
  gpus.allocate('4G');
  await watcher.says('20 GiB free');
  watcher.stdout.destroy();
  expect((await watcher.ended).status).toBe(0);
});

test('with no driver it says so, and exits 0', async () => {
  const folder = scratch();
  const env = {
    VRAMKIT_SIMULATE: '',
    VRAMKIT_STATE_DIR: folder,
    VRAMKIT_NVML_PATH: join(folder, 'none'),
    VRAMKIT_SMI_PATH: join(folder, 'none'),
  };
  expect(await vramkit(['status'], { env }).ended).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^No NVIDIA driver answered/),
  });
});
