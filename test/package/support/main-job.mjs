import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { start } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

const JOB = `
  const pool = await GpuPool.create({ scope: 'host' });
  await pool.use({ vram: '16G' }, async (lease) => {
    allocate('4G', { device: lease.device.uuid });
    const refusal = await pool.acquire({ vram: '16G', timeoutMs: 0 }).catch((error) => error);
    const { source, devices } = await snapshot();
    console.log(source, devices[0].memory.freeBytes / 2 ** 30, refusal instanceof VramkitError, refusal.code);
  });
  await pool.close();`;

const PROGRAMS = {
  'by-require.cjs': `const { GpuPool, snapshot, VramkitError } = require('vramkit');
    const { allocate } = require('vramkit/testing');
    (async () => { ${JOB} })();`,
  'by-import.mjs': `import { GpuPool, snapshot, VramkitError } from 'vramkit';
    import { allocate } from 'vramkit/testing';
    ${JOB}`,
};

export const commandIn = (app) => join(app, 'node_modules/.bin/vramkit');

/** Measures and leases with the vramkit that is installed in `app`: by require, by import and by the command. */
export async function expectMainJob(app, addonFile) {
  const options = { cwd: app, env: { VRAMKIT_SIMULATE: '24G', VRAMKIT_STATE_DIR: scratch() } };
  for (const [name, source] of Object.entries(PROGRAMS)) {
    writeFileSync(join(app, name), source);
    const ended = await start(process.execPath, [name], options).ended;
    expect(ended, name).toMatchObject({ status: 0, stdout: 'nvml 20 true ACQUIRE_TIMEOUT\n', stderr: '' });
  }

  const vramkit = commandIn(app);
  const run = await start(vramkit, ['run', '--vram', '8G', '--', vramkit, 'status', '--json'], options).ended;
  expect(run.status, run.stderr).toBe(0);
  expect(JSON.parse(run.stdout).leases).toMatchObject([{ vramBytes: 8 * 2 ** 30 }]);

  const doctor = await start(vramkit, ['doctor', '--json'], options).ended;
  expect(JSON.parse(doctor.stdout).findings[0]).toMatchObject({
    part: 'addon',
    path: expect.stringMatching(addonFile),
  });
}
