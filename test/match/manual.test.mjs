import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';

test("the manual's scheduler prints what the manual says", async () => {
  const manual = readFileSync(join(ROOT, 'docs/scheduling.md'), 'utf8');
  const [, source, stdout] = /```js\n(.*?)```\s+It prints:\s+```text\n(.*?)```/s.exec(manual);
  const { ended } = start(process.execPath, ['--input-type=module', '-e', source]);
  expect(await ended).toMatchObject({ status: 0, stdout, stderr: '' });
});
