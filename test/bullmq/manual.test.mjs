import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { fleet } from './support/fleet.mjs';

test("the manual's example prints what it says, and ends", async (context) => {
  const { redis, cards } = await fleet(context);
  const manual = readFileSync(join(ROOT, 'docs/fleet.md'), 'utf8');
  const [, before, after] = /```js fragment\n(.*?)port: 6379(.*?)```/s.exec(manual);
  const source = `${before}port: ${redis.connection.port}${after}`;
  const env = { ...cards('24G').env, CUDA_VISIBLE_DEVICES: undefined };
  const { ended } = start(process.execPath, ['--input-type=module', '-e', source], { env });
  expect(await ended).toMatchObject({ status: 0, stdout: `${/\); \/\/ (.*)/.exec(source)[1]}\n`, stderr: '' });
});
