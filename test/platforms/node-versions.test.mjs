// The Linux x64 prebuild under each version of Node.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { copyProject } from '../package/support/project.mjs';
import { start } from '../support/children.mjs';
import { IS_NIGHTLY } from '../support/nightly.mjs';
import { need } from '../support/programs.mjs';
import { needPrebuilds, needVariable } from './support/prebuilt.mjs';

const [OLDEST, ...LATER] = [20, 22, 24, 26];

let copy;
afterAll(() => copy && rmSync(copy, { recursive: true }));

/** Runs that version of Node in a copy of the project without build/, where its children too find only the prebuild. */
function underNode(context, major, args) {
  needPrebuilds(context, 'linux-x64');
  const nodes = [process.execPath, ...needVariable(context, 'VRAMKIT_TEST_NODES').split(delimiter)];
  const node = nodes.find((path) => execFileSync(path, ['-v'], { encoding: 'utf8' }).startsWith(`v${major}.`));
  need(context, node, `needs Node ${major} in VRAMKIT_TEST_NODES`);
  copy ??= copyProject(mkdtempSync(join(tmpdir(), 'vramkit-prebuilt-')), ['dist', 'prebuilds', 'node_modules']);
  return start(node, args, { cwd: copy }).ended;
}

describe.runIf(process.platform === 'linux' && process.arch === 'x64')('the x64 binary', { timeout: 600_000 }, () => {
  test.for([OLDEST, ...LATER])('takes a snapshot under Node %i', async (major, context) => {
    const { stdout, stderr } = await underNode(context, major, ['test/platforms/scenarios/snapshot.cjs']);
    expect(stdout + stderr).toMatch(/loads .*prebuilds\/linux-x64\/vramkit\.glibc\.node\npassed\n$/);
  });

  test.for(IS_NIGHTLY ? LATER : [OLDEST])("passes the probe's suite under Node %i", async (major, context) => {
    // Its files mostly wait, so they run side by side.
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--maxWorkers=3', 'test/probe/'];
    const { status, stdout, stderr } = await underNode(context, major, vitest);
    expect(status, stdout + stderr).toBe(0);
  });
});
