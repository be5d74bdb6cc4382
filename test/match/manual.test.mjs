import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const manual = readFileSync(join(ROOT, 'docs/scheduling.md'), 'utf8');

test("the manual's scheduler prints what the manual says", async () => {
  const [, source, stdout] = /```js\n(.*?)```\s+It prints:\s+```text\n(.*?)```/s.exec(manual);
  const { ended } = start(process.execPath, ['--input-type=module', '-e', source]);
  expect(await ended).toMatchObject({ status: 0, stdout, stderr: '' });
});

test("the manual's capacity command prints what the manual says", async () => {
  const [, cards, args, stdout] = /```console\n\$ VRAMKIT_SIMULATE=(\S+) vramkit (.*?)\n(.*?)```/s.exec(manual);
  const env = { VRAMKIT_SIMULATE: cards, VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: undefined };
  expect(await vramkit(args.split(' '), { env }).ended).toMatchObject({ status: 0, stdout, stderr: '' });
});
