// Detached jobs, and the commands that work on them.
const assert = require('node:assert/strict');
const { join } = require('node:path');
const { scenario, until, vramkit } = require('./stage.cjs');

async function cli(...args) {
  const child = vramkit(args);
  return { status: await child.ended, output: child.output };
}

async function queue(source) {
  const { status, output } = await cli('run', '--detach', '--quiet', '--', process.execPath, '-e', source);
  assert.equal(status, 0, output);
  return output.trim();
}

const jobs = async () => JSON.parse((await cli('jobs', '--json')).output);

scenario(async (folder) => {
  process.env.VRAMKIT_JOBS = join(folder, 'jobs');
  const endless = await queue("console.log('up'); setTimeout(() => {}, 200_000)");
  const failing = await queue("console.log('out'); console.error('err'); process.exit(3)");
  const raised = await queue('0');
  assert.deepEqual(await cli('priority', raised, '1'), { status: 0, output: '' });
  assert.deepEqual(
    (await jobs()).map(({ position }) => position),
    [null, 2, 1],
  );

  await until(async () => (await cli('logs', endless)).output === 'up\n');
  assert.equal((await cli('cancel', endless)).status, 0);
  assert.equal((await cli('logs', '--follow', failing)).output, 'out\nerr\n');
  const again = (await cli('rerun', '--failed')).output.trim();
  assert.equal((await cli('wait', again)).status, 1);
  assert.deepEqual(
    (await jobs()).map(({ outcome }) => outcome),
    ['cancelled', 'failed', 'succeeded', 'failed'],
  );
  await cli('jobs', '--clean');
  assert.deepEqual(await jobs(), []);
});
