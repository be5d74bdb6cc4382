// `npm start`, after its set-up.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { machine, script, smiOver } from '../probe/support/machines.mjs';
import { start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const npmStart = (args, env) => start(process.execPath, ['scripts/start.mjs', ...args], { env }).ended;

/** A host whose cards vramkit takes for real ones, since it reads them through an nvidia-smi. */
const hostWith = (smi) => ({
  VRAMKIT_SIMULATE: undefined,
  VRAMKIT_SOURCE: undefined,
  VRAMKIT_NVML_PATH: join(scratch(), 'no-such-library'),
  VRAMKIT_SMI_PATH: smi,
  VRAMKIT_STATE_DIR: scratch(),
});

test('one job takes memory and another waits for it, on a simulated card, and the host is left alone', async () => {
  const gpus = machine('80G,80G');
  const [history, temporary] = [scratch(), scratch()];
  const host = hostWith(smiOver(gpus));
  const settings = { VRAMKIT_SOURCE: 'nvidia-smi', CUDA_VISIBLE_DEVICES: '1', VRAMKIT_HISTORY: history };
  const { status, stdout, stderr } = await npmStart([], { ...host, ...settings, TMPDIR: temporary });

  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toMatch(/^Two jobs share a simulated 24 GiB card/);
  expect(stdout).toMatch(/\[train\] allocated 15G.*\[evaluate\] vramkit: waiting \(simulated\).*9 GiB free of 24 GiB/s);
  expect(stdout).toMatch(/When train ends.*\[evaluate\] allocated 11G/s);
  expect(stdout).toMatch(/\[train\] .*peak 15 GiB of 16 GiB/);
  expect(stdout).toMatch(/\[evaluate\] .*peak 11 GiB of 12 GiB/);
  expect(gpus.counters().calls).toBe(0);
  expect([host.VRAMKIT_STATE_DIR, history, temporary].flatMap((folder) => readdirSync(folder))).toEqual([]);
});

test("with arguments it runs that command on the host's cards", async () => {
  const { stdout } = await npmStart(['status', '--json'], hostWith(smiOver(machine('80G'))));
  expect(JSON.parse(stdout)).toMatchObject({ simulated: false, devices: [{ memory: { totalBytes: 80 * 2 ** 30 } }] });
});

test('with no card it says that it simulates them, except to doctor', async () => {
  const host = hostWith(script('exit 9'));
  const { stdout, stderr } = await npmStart(['status', '--json'], host);
  expect(stderr).toContain('simulated cards');
  expect(JSON.parse(stdout)).toMatchObject({ simulated: true });
  expect(await npmStart(['doctor'], host)).toMatchObject({
    status: 1,
    stdout: expect.not.stringMatching(/are simulated/),
  });
});
