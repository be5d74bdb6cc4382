import { expect, test } from 'vitest';
import { GiB, holder, machine } from '../probe/support/machines.mjs';
import { vramkit } from '../support/children.mjs';

const withMode = (computeMode) => ({ memory: '8G', computeMode });
const restricted = () =>
  machine([withMode('exclusive-process'), withMode('prohibited'), { memory: '8G' }], { cardsNeedingReset: [2] });

test('an Exclusive_Process card refuses a second process until the first has gone', async () => {
  const gpus = restricted();
  const first = await holder(gpus.env, '1G');
  expect(() => gpus.allocate('1G')).toThrow(/takes one process/);
  first.kill('SIGKILL');
  await first.ended;
  gpus.allocate('1G');
  gpus.allocate('1G');
  expect(gpus.probe.snapshotSync().devices[0].processes).toMatchObject([{ pid: process.pid, usedBytes: 2 * GiB }]);
});

test('a Prohibited card and one that needs a reset refuse everyone', () => {
  const gpus = restricted();
  expect(() => gpus.allocate('1G', { device: 1 })).toThrow(/Prohibited/);
  expect(() => gpus.allocate('1G', { device: 2 })).toThrow(/needs a reset/);
});

test("a slice can be named by its card's UUID and its instances", () => {
  const gpus = machine([{ memory: '80G', mig: ['40G', '10G'] }]);
  const card = () => gpus.probe.snapshotSync().devices[0];
  gpus.allocate('1G', { device: `MIG-${card().uuid}/${card().migDevices[1].gpuInstanceId}/0` });
  expect(card().migDevices.map(({ memory }) => memory.usedBytes)).toEqual([0, GiB]);
});

test.for(['status', 'doctor'])('`%s` says which cards take which jobs', async (command) => {
  const { status, stdout } = await vramkit([command], { env: restricted().env }).ended;
  expect(status).toBe(0);
  expect(stdout).toMatch(/GPU 0.*Exclusive_Process.*GPU 1.*Prohibited.*GPU 2.*needs a reset/s);
  if (command === 'doctor') expect(stdout).toContain('can lease GPU 0\n');
});

test('`doctor` fails where no card takes a job', async () => {
  const { status, stdout } = await vramkit(['doctor'], { env: machine([withMode('prohibited')]).env }).ended;
  expect([status, stdout]).toEqual([1, expect.stringContaining('no device takes a job')]);
});
