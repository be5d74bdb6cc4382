import { expect, test } from 'vitest';
import { start } from '../support/children.mjs';

test('types follow from define', async () => {
  const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --lib esnext --types node'.split(
    ' ',
  );
  const args = ['node_modules/typescript/bin/tsc', ...flags, 'test/models/support/typed.ts'];
  expect(await start(process.execPath, args).ended).toMatchObject({ status: 0, stdout: '' });
});
