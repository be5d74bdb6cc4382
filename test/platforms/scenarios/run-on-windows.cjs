// `vramkit run` where Windows differs: job objects, batch files, and programs that are not there.
const assert = require('node:assert/strict');
const { writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { GpuPool, snapshot } = require('vramkit');
const { GiB, scenario, until, vramkit } = require('./stage.cjs');

const run = (flags, ...command) => vramkit(['run', ...flags, '--', ...command]);
const holding = (size) => `require('vramkit/testing').allocate('${size}'); setInterval(() => {}, 1000)`;
const usedBytes = async () => (await snapshot()).devices[0].memory.usedBytes;

scenario(async (folder) => {
  const pool = await GpuPool.create({ scope: 'host' });

  // A grandchild's memory is the lease's, and it ends with a killed wrapper although it has detached itself.
  const launcher = `require('node:child_process').spawn(process.execPath, ['-e', process.argv[1]], { detached: true })`;
  const wrapper = run(['--vram', '20G'], process.execPath, '-e', launcher, holding('18G'));
  await until(async () => (await pool.status()).leases[0]?.devices[0].usedBytes === 18 * GiB);
  const next = run(
    ['--vram', '20G'],
    process.execPath,
    '-e',
    "require('vramkit/testing').allocate('18G'); process.exit(7)",
  );
  await until(() => /waiting/.test(next.output));
  wrapper.kill('SIGKILL');
  assert.equal(await next.ended, 7);

  const greedy = run(['--vram', '1G', '--enforce'], process.execPath, '-e', holding('3G'));
  assert.notEqual(await greedy.ended, 0);
  assert.match(greedy.output, /3 GiB.*1 GiB/);
  await until(async () => (await usedBytes()) === 0);

  const limited = run(['--vram', '1G', '--limit'], process.execPath, '-p', "'started'");
  assert.equal(await limited.ended, 125);
  assert.match(limited.output, /^vramkit: the job cannot be limited: .*this is Windows.*\s*$/);

  const words = ['two words', 'a&b', '(c)'];
  const batch = join(folder, 'job.cmd');
  writeFileSync(batch, `@"${process.execPath}" -p "JSON.stringify(process.argv.slice(1))" %*\r\n`);
  const quoted = run(['--quiet'], batch, ...words);
  assert.equal(await quoted.ended, 0);
  assert.deepEqual(JSON.parse(quoted.output), words);

  const absent = run(['--quiet'], 'no-such-program');
  assert.equal(await absent.ended, 127);
  assert.match(absent.output, /cannot start "no-such-program": it was not found/);
  await assert.rejects(pool.spawn({}, 'no-such-script.cmd', []), { code: 'SPAWN_FAILED', message: /not found/ });
  assert.deepEqual((await pool.status()).leases, []);
});
