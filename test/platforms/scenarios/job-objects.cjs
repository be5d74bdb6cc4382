// Each job's processes are in a job object: a stop reaches all of them and nothing else, however they were started.
const assert = require('node:assert/strict');
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, readFileSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { GpuPool } = require('vramkit');
const { native } = require('../../../dist/native.js');
const { identify, isRunning, lineage, processTable, Supervisor } = require('../../../dist/process/index.js');
const { node, scenario, until, vramkit } = require('./stage.cjs');

/** It ends when the scenario's folder goes, so that a failure leaves no process. */
const WORKER = `const fs = require('node:fs');
  fs.writeFileSync(process.argv[2], String(process.pid));
  setInterval(() => fs.existsSync(process.argv[2]) || process.exit(), 200);`;
/** Starts a worker that libuv does not end with its parent, and exits once that runs. */
const LAUNCHER = `const [worker, file] = process.argv.slice(2);
  require('node:child_process').spawn(process.execPath, [worker, file], { detached: true, stdio: 'ignore' });
  setInterval(() => require('node:fs').existsSync(file) && process.exit(), 20);`;

scenario(async (folder) => {
  writeFileSync(join(folder, 'worker.cjs'), WORKER);
  writeFileSync(join(folder, 'launcher.cjs'), LAUNCHER);
  const script = join(folder, 'job.cmd');
  writeFileSync(script, `@"${process.execPath}" %*\r\n`);
  const options = { cwd: folder, stdio: 'ignore' };
  const direct = (name) => ['worker.cjs', name];
  const orphaned = (name) => ['launcher.cjs', 'worker.cjs', name];
  const inFolder = (words) => words.map((word) => join(folder, word));
  async function worker(name) {
    const file = join(folder, name);
    return identify(await until(() => existsSync(file) && Number(readFileSync(file, 'utf8'))));
  }

  const pool = await GpuPool.create({ scope: 'host' });
  const leases = async () => (await pool.status()).leases.length;
  const request = { vram: '1G', graceMs: 60_000 };
  const bystander = await pool.spawn(request, script, direct('bystander'), options);
  const spared = await worker('bystander');

  // A stop ends a worker behind a .cmd.
  const cancel = new AbortController();
  const stopped = await pool.spawn(request, script, direct('behind'), { ...options, signal: cancel.signal });
  const behind = await worker('behind');
  assert.notEqual(behind.pid, stopped.pid);
  stopped.on('error', () => {});
  cancel.abort();
  await stopped.lease.ended;
  assert.deepEqual([isRunning(behind), isRunning(spared), await leases()], [false, true, 1]);

  // A worker whose ancestors have all gone keeps the lease, and is still the job's.
  const left = await pool.spawn(request, script, orphaned('orphan'), options);
  await once(left, 'exit');
  const orphan = await worker('orphan');
  assert.deepEqual([isRunning(orphan), await leases()], [true, 2]);
  left.kill();
  await left.lease.ended;
  assert.deepEqual([isRunning(orphan), isRunning(spared), await leases()], [false, true, 1]);

  // A holder's jobs end with it. A stranger that it attached runs on, and so does a detached job that it released.
  const stranger = node(inFolder(direct('stranger')));
  const holder = node([
    '-e',
    `require('vramkit').GpuPool.create({ scope: 'host' }).then(async (pool) => {
      const options = { ...${JSON.stringify(options)}, detached: true };
      const start = (args) => pool.spawn({ vram: '1G' }, process.execPath, args, options);
      await start(${JSON.stringify(orphaned('held'))});
      await (await start(${JSON.stringify(orphaned('released'))})).lease.release();
      await (await pool.acquire({ vram: '1G' })).attach(${stranger.pid});
      console.log('ready');
      process.stdin.resume();
    })`,
  ]);
  const [held, ...free] = await Promise.all(['held', 'released', 'stranger'].map(worker));
  await until(() => /ready/.test(holder.output));
  holder.kill('SIGKILL');
  await until(() => !isRunning(held));
  await holder.ended;
  assert.deepEqual(
    free.map((each) => isRunning(each)),
    [true, true],
  );

  // `run` cannot leave its lease to a keeper, so it ends what its command left behind, and promises nothing else.
  const run = vramkit(['run', '--vram', '1G', '--', process.execPath, ...inFolder(orphaned('daemon'))]);
  assert.equal(await run.ended, 0);
  assert.equal(isRunning(await worker('daemon')), false);
  assert.doesNotMatch(run.output, /goes on/);

  // An attached process brings the children that it has already, even if Windows refuses to put them in a job object.
  const { windows } = native().addon;
  const { addToJob } = windows;
  for (const [name, add] of Object.entries({ refused: () => false, added: addToJob })) {
    const shell = spawn(`job.cmd worker.cjs ${name}`, { ...options, shell: true });
    const child = await worker(name);
    const supervisor = new Supervisor();
    windows.addToJob = add;
    supervisor.add(identify(shell.pid));
    await supervisor.stop({ reason: 'cancelled', graceMs: 0, tells: () => false });
    assert.equal(isRunning(child), false);
  }

  // A process that is younger than its supposed child has only been given a dead parent's pid.
  const parents = (pid) => lineage(pid, processTable()).map((each) => each.pid);
  assert.deepEqual(parents(spared.pid).slice(0, 3), [spared.pid, bystander.pid, process.pid]);
  const { listParents } = windows;
  windows.listParents = () => listParents().map(([pid, parent]) => [pid, pid === spared.pid ? stranger.pid : parent]);
  assert.deepEqual(parents(spared.pid), [spared.pid]);
  windows.listParents = listParents;

  // The command alone gets this signal, and the rest of the job follows it.
  bystander.kill();
  await bystander.lease.ended;
  assert.equal(isRunning(spared), false);
  for (const { pid } of free) process.kill(pid);
});
