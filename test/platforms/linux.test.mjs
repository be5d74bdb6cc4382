// The Linux prebuilds.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { TARGETS } from '../../scripts/prebuilds/targets.mjs';
import { copyProject } from '../package/support/project.mjs';
import { ROOT, start } from '../support/children.mjs';
import { need, needProgram } from '../support/programs.mjs';
import { needPrebuilds, needVariable } from './support/prebuilt.mjs';

const env = { PREBUILDS_ONLY: '1' };
const SNAPSHOT = 'test/platforms/scenarios/snapshot.cjs';

let copy;
/** The project without build/, so that a suite's own children find only the prebuild too. */
function withoutBuild() {
  copy ??= copyProject(mkdtempSync(join(tmpdir(), 'vramkit-prebuilt-')), ['dist', 'prebuilds', 'node_modules']);
  return copy;
}
afterAll(() => copy && rmSync(copy, { recursive: true }));

describe.runIf(process.platform === 'linux' && process.arch === 'x64')('on linux-x64', () => {
  test.for(['linux-x64', 'linux-arm64'])('%s needs glibc 2.17 and nothing else', (name, context) => {
    needPrebuilds(context, name);
    const readelf = needProgram(context, 'readelf', 'binutils');
    for (const file of TARGETS[name].files) {
      const said = execFileSync(readelf, ['-dV', join(ROOT, 'prebuilds', name, file)], { encoding: 'utf8' });
      const all = (pattern) => [...said.matchAll(pattern)].map((match) => match[1]);
      expect(Math.max(...all(/GLIBC_2\.(\d+)/g).map(Number))).toBeOneOf([14, 15, 16, 17]);
      expect(
        all(/Shared library: \[(.*)\]/g).filter((needed) => !/^(lib(c|m|dl|rt|pthread)\.|ld-linux)/.test(needed)),
      ).toEqual([]);
      expect(said).toContain('NODELETE');
    }
  });

  test('the arm64 binary takes a snapshot under qemu', async (context) => {
    needPrebuilds(context, 'linux-arm64');
    const qemu = needProgram(context, 'qemu-aarch64', "Debian's qemu-user");
    const root = needVariable(context, 'VRAMKIT_TEST_ARM64_ROOT');
    const { status, stdout, stderr } = await start(qemu, ['-L', root, join(root, 'usr/bin/node'), SNAPSHOT], { env })
      .ended;
    expect(stdout + stderr).toMatch(/loads .*prebuilds\/linux-arm64\/vramkit\.glibc\.node\npassed\n$/);
    expect(status).toBe(0);
  });

  test.for([20, 22, 24, 26])(
    "the x64 binary passes the probe's suite under Node %i",
    { timeout: 600_000 },
    async (major, context) => {
      needPrebuilds(context, 'linux-x64');
      const nodes = [process.execPath, ...needVariable(context, 'VRAMKIT_TEST_NODES').split(delimiter)];
      const node = nodes.find((path) => execFileSync(path, ['-v'], { encoding: 'utf8' }).startsWith(`v${major}.`));
      need(context, node, `needs Node ${major} in VRAMKIT_TEST_NODES`);

      const options = { cwd: withoutBuild() };
      const first = await start(node, [SNAPSHOT], options).ended;
      expect(first.stdout + first.stderr).toMatch(/loads .*prebuilds\/linux-x64\/vramkit\.glibc\.node\npassed\n$/);
      // Its files mostly wait, so they run side by side.
      const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--maxWorkers=3', 'test/probe/'];
      const suite = await start(node, vitest, options).ended;
      expect(suite.status, suite.stdout + suite.stderr).toBe(0);
    },
  );
});
