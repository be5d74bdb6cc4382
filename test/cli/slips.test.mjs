// A command line that is refused shows no secret, and leaves no report of an earlier success.
import { readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { saved } from '../leak/support/logs.mjs';
import { cards } from '../leak/support/rig.mjs';
import { ROOT, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const EARLIER = readFileSync(join(ROOT, 'test/release/stored/outputs/report.json'), 'utf8');
const cli = (line, file) =>
  vramkit(
    line.split(' ').map((word) => word.replace('FILE', file)),
    { env: cards('24G').env },
  ).ended;

test.each([
  ['run --token=SECRET -- true', "'--token=***'"],
  ['TOKEN=SECRET run', "'TOKEN=***'"],
  ['run --vram TOKEN=SECRET true', '"TOKEN=***"'],
  ['run --vram http://ann:SECRET==@host/ true', '"http://host/"'],
  ['leak --url http://127.0.0.1:1/ -F token:SECRET', 'expected name=value'],
  ['leak --url http://ann:SECRET/1@127.0.0.1:1/', 'password (not shown) percent-encoded'],
])('%s shows %s', async (line, shown) => {
  const { stderr } = await cli(line);
  expect(stderr).toContain(shown);
  expect(stderr).not.toContain('SECRET');
});

test('a URL in place of the command is refused, and is no label', async () => {
  const path = saved('');
  const { status, stderr } = await cli('run --report FILE -- https://hooks.example/services/SECRET', path);
  expect([status, stderr]).toEqual([127, expect.stringContaining('cannot start "https://…"')]);
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject({ label: null, outcome: 'not-started' });
});

test.each([
  'run --vram 8 --report FILE -- true',
  'run --vrm 8G --report FILE -- true',
  'run --vram 8 --report=FILE true',
])('%s replaces the earlier report', async (line) => {
  const path = saved(EARLIER);
  expect((await cli(line, path)).status).toBe(125);
  expect(JSON.parse(readFileSync(path, 'utf8'))).toMatchObject({ outcome: 'not-started', status: 125 });
});

test.each([
  ['run --vram 8 train --report FILE', EARLIER],
  ['run --vram 8 --report FILE -- cat FILE', EARLIER],
  ['run --vram 8 --report FILE -- true', 'mine'],
])('%s leaves a file that is not its to write (%#)', async (line, content) => {
  const path = saved(content);
  expect([(await cli(line, path)).status, readFileSync(path, 'utf8')]).toEqual([125, content]);
});

test.skipIf(process.platform === 'win32')('nobody is told to remove a link, such as /dev/stdout', async () => {
  const link = join(scratch(), 'stdout');
  symlinkSync(saved('mine'), link);
  expect((await cli('run --report FILE -- true', link)).stderr).toContain('Name another file [');
});
