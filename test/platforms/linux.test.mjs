// The Linux prebuilds.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { TARGETS } from '../../scripts/prebuilds/targets.mjs';
import { ROOT, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { needPrebuilds, needVariable } from './support/prebuilt.mjs';

const env = { PREBUILDS_ONLY: '1' };
const SNAPSHOT = 'test/platforms/scenarios/snapshot.cjs';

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
});
