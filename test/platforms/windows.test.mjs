// The Windows binary: on Windows as it is built there, and elsewhere the prebuild under wine.
import { copyFileSync } from 'node:fs';
import { join, win32 } from 'node:path';
import { expect, test } from 'vitest';
import { compile } from '../probe/support/compile.mjs';
import { start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { needPrebuilds, needVariable } from './support/prebuilt.mjs';
import { underWine } from './support/wine.mjs';

const ON_WINDOWS = process.platform === 'win32';

function windowsNode(context, variable = 'VRAMKIT_TEST_WINDOWS_NODE') {
  if (ON_WINDOWS) return process.execPath;
  needProgram(context, 'wine', "Debian's wine and wine64");
  needPrebuilds(context, 'win32-x64');
  return needVariable(context, variable);
}

async function play(node, name, env) {
  const args = [`test/platforms/scenarios/${name}.cjs`];
  const { status, output, stdout, stderr } = await (ON_WINDOWS
    ? start(node, args).ended
    : underWine(node, args, { PREBUILDS_ONLY: '1', ...env }));
  const said = output ?? stdout + stderr;
  expect(said).toMatch(/^passed$/m);
  expect(status, said).toBe(0);
  return said;
}

test.for(['snapshot', 'sharing', 'run-on-windows', 'queue', 'job-objects', 'detached', 'no-driver-on-windows'])(
  'the scenario %s',
  { timeout: 300_000 },
  (name, context) => play(windowsNode(context), name),
);

// Node 20's libuv deletes files by other rules than later versions. On Windows itself, CI runs this file on each version.
test.skipIf(ON_WINDOWS).for(['queue', 'job-objects'])(
  'the scenario %s, on the oldest Node that we support',
  { timeout: 300_000 },
  (name, context) => play(windowsNode(context, 'VRAMKIT_TEST_OLDEST_WINDOWS_NODE'), name),
);

test.skipIf(ON_WINDOWS)('the scenario counters', { timeout: 300_000 }, async (context) => {
  const node = windowsNode(context);
  const source = new URL('support/counters.c', import.meta.url);
  const standIn = compile(source, ['-shared'], { compiler: 'x86_64-w64-mingw32-gcc-posix', suffix: '.dll' });
  // wine's drive Z: is the root folder.
  await play(node, 'counters', { VRAMKIT_TEST_COUNTERS: win32.join('Z:', standIn) });
});

test('it loads in a host that is not named node.exe', async (context) => {
  const host = join(scratch(), 'electron.exe');
  copyFileSync(windowsNode(context), host);
  expect(await play(host, 'snapshot')).toMatch(/electron\.exe loads .*vramkit\.node/);
});
