import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const manual = readFileSync(join(ROOT, 'docs/scheduling.md'), 'utf8');

test('the example scheduler starts, queues and refuses its jobs', async () => {
  const stdout = `\
memo: starts on desk
podcast: starts on rack
archive: This 20 GiB job will wait. With the margins counted, rack has 10 GiB free of the 21 GiB of VRAM needed.
urgent: This 20 GiB job will wait. With the margins counted, rack has 10 GiB free of the 21 GiB of VRAM needed.
giant: No eligible worker can ever hold 90 GiB of VRAM and a margin of 1 GiB. The largest card has 48 GiB.
typo: Unknown host "rakc". Known hosts: desk, rack. Did you mean "rack"?
urgent: starts on rack
archive: starts on rack
`;
  const { ended } = start(process.execPath, ['examples/scheduler.mjs']);
  expect(await ended).toMatchObject({ status: 0, stdout, stderr: '' });
});

test("the manual's capacity command prints what the manual says", async () => {
  const [, cards, args, stdout] = /```console\n\$ VRAMKIT_SIMULATE=(\S+) vramkit (.*?)\n(.*?)```/s.exec(manual);
  const env = { VRAMKIT_SIMULATE: cards, VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: undefined };
  expect(await vramkit(args.split(' '), { env }).ended).toMatchObject({ status: 0, stdout, stderr: '' });
});
