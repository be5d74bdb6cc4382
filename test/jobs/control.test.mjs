// `jobs`, `cancel` and `priority`, and the records that they go by.
import { appendFileSync, chownSync, cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { JobReader } from '../../dist/jobs/index.js';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { asUser, unshared } from '../leases/support/strangers.mjs';
import { CLI, ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { cli, detached, hostWithJobs } from './support/queue.mjs';

const behindShell = (job) => ['sh', '-c', `${quoted(job.command)}; :`];
const allText = (folder) =>
  ['active', 'ended']
    .flatMap((part) => readdirSync(join(folder, part)).map((name) => readFileSync(join(folder, part, name), 'utf8')))
    .join();

describe('cancel', () => {
  test('--all ends the running job, and no waiting one starts in its room', async () => {
    const { jobs, leases } = await hostWithJobs();
    const [job, trace] = [worker('1G', { ignores: ['SIGTERM'] }), join(scratch(), 'ran')];
    await detached(['--grace', '100ms'], behindShell(job));
    for (const _ of [1, 2]) await detached([], ['touch', trace]);
    await job.started();
    expect((await cli('cancel', '--all')).status).toBe(0);
    expect([job.isRunning(), existsSync(trace)]).toEqual([false, false]);
    expect(await jobs()).toMatchObject(
      [1, 0, 0].map((attempts) => ({ state: 'ended', outcome: 'cancelled', attempts })),
    );
    await leases().toEqual([]);
  });

  test('holds at the moment of the grant, though no signal has come', async () => {
    const { pool, becomes } = await hostWithJobs();
    const blocker = await pool.acquire();
    const id = await detached([], ['true']);
    new JobReader().amend(id, { cancelRequested: true });
    await blocker.release();
    await becomes(id, { outcome: 'cancelled', startedAtMs: null });
  });

  test('holds between two tries', async () => {
    const { pool, becomes, stored } = await hostWithJobs();
    const id = await detached(['--preemptible'], ['sleep', '600']);
    await pool.acquire({ priority: 1 });
    await becomes(id, { state: 'waiting' });
    await cli('cancel', id);
    expect(stored(id)).toMatchObject({ outcome: 'cancelled', status: 143 });
  });

  test.for([
    ['is suspended with its runner', (runner) => process.kill(-runner, 'SIGSTOP')],
    ['has outlived its killed runner', (runner) => process.kill(runner, 'SIGKILL')],
  ])('ends a job that %s', async ([, mishap]) => {
    const { stored, leases } = await hostWithJobs();
    const job = worker('1G');
    const id = await detached([], behindShell(job));
    await job.started();
    mishap(stored(id).runner.pid);
    expect((await cli('jobs')).stdout).toContain('1 running');
    expect((await cli('cancel', id)).stderr).toBe(`vramkit: job ${id} is cancelled\n`);
    expect([job.isRunning(), job.events()]).toEqual([false, ['SIGTERM']]);
    await leases().toEqual([]);
  });

  test('ends what a job that has succeeded left behind, and --clean spares its log until then', async () => {
    const { jobs, leases } = await hostWithJobs();
    const job = worker('1G');
    const id = await detached([], ['sh', '-c', `${quoted(job.command)} &`]);
    await Promise.all([job.started(), cli('wait', id)]);
    await cli('jobs', '--clean');
    expect((await jobs())[0].leftPids).toHaveLength(1);
    expect((await cli('cancel', '--all')).stderr).toContain(
      'had ended: succeeded. The processes that it had left running',
    );
    expect([job.isRunning(), (await jobs()).length]).toEqual([false, 1]);
    await leases().toEqual([]);
  });

  test('does not signal a process that only has the same pid', async () => {
    const { stored, becomes, folder } = await hostWithJobs();
    const [bystander, id] = [start('sleep', ['600']), await detached([], ['sleep', '600'])];
    await becomes(id, { processes: [{}] });
    const { runner } = stored(id);
    const impostor = { pid: bystander.pid, startTicks: 1 };
    appendFileSync(
      join(folder, 'active', `${id}.jsonl`),
      `${JSON.stringify({ runner: impostor, processes: [impostor] })}\n`,
    );
    process.kill(runner.pid, 'SIGKILL');
    await cli('cancel', id);
    expect([stored(id).outcome, bystander.signalCode]).toEqual(['cancelled', null]);
  });
});

test('priority moves a waiting job, up or down, and refuses one that runs', async () => {
  const { jobs } = await hostWithJobs();
  const ids = [];
  for (const _ of [1, 2, 3, 4]) ids.push(await detached([], ['sleep', '600']));
  expect(await cli('priority', ids[3], '5')).toMatchObject({ status: 0, stderr: '' });
  expect(await cli('priority', ids[1], '-1')).toMatchObject({ status: 0, stderr: '' });
  expect((await jobs()).map(({ position }) => position)).toEqual([null, 3, 2, 1]);
  await cli('rerun', ids[3]);
  expect((await jobs()).at(-1)).toMatchObject({ priority: 5, position: 2 });
  expect(await cli('priority', ids[0], '1')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('is running'),
  });
});

test('a job whose processes were all killed is lost', async () => {
  const { stored, jobs } = await hostWithJobs();
  const id = await detached([], ['sleep', '600']);
  process.kill(-stored(id).runner.pid, 'SIGKILL');
  expect((await cli('wait', id)).status).toBe(1);
  expect(await jobs()).toMatchObject([{ state: 'ended', outcome: 'lost', status: null, command: ['sleep', '600'] }]);
});

describe('a job in the foreground', () => {
  const command = ['sh', '-c', "trap 'exit 0' TERM; echo up; sleep 600 & wait", 'hunter2'];

  test.for([
    ['is cancelled', (_, id) => cli('cancel', id), 'cancelled'],
    ['is killed', (wrapper) => process.kill(-wrapper.pid, 'SIGKILL'), 'lost'],
  ])('is listed with its command, which is forgotten once it %s', async ([, end, outcome]) => {
    const { jobs, folder } = await hostWithJobs();
    const wrapper = run([], command, { detached: true });
    await wrapper.says('up\n');
    const [{ id, ...listed }] = await jobs();
    expect(listed).toMatchObject({ state: 'running', command, log: null });
    await end(wrapper, id);
    expect((await wrapper.ended).status).not.toBe(0);
    await cli('wait', id);
    expect(await jobs()).toMatchObject([{ outcome, command: null, folder: null }]);
    expect(allText(folder)).not.toContain('hunter2');
    expect((await cli('logs', id)).stderr).toContain('has no log');
    expect((await cli('rerun', id)).stderr).toContain('its command was not kept');
  });

  test('runs where no record can be written, and a detached one is refused', async () => {
    await hostWithJobs();
    vi.stubEnv('VRAMKIT_JOBS', '/dev/null/jobs');
    expect(await run(['--quiet'], ['echo', 'ran']).ended).toMatchObject({ status: 0, stdout: 'ran\n', stderr: '' });
    expect(await run(['--detach'], ['true']).ended).toMatchObject({
      status: 125,
      stderr: expect.stringContaining('VRAMKIT_JOBS'),
    });
  });
});

test.for([['logs'], ['wait'], ['cancel'], ['rerun'], ['priority', '1']])(
  "%s refuses an unknown id, and another user's, naming the owner",
  async ([command, ...rest]) => {
    const { stored } = await hostWithJobs();
    const id = await detached([], ['sleep', '600']);
    const asOther = (given) => vramkit([command, given, ...rest], { env: { VRAMKIT_JOBS: scratch() } }).ended;
    expect(await asOther('../x')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('you have no job "../x"'),
    });
    expect(await asOther(id)).toMatchObject({ status: 1, stderr: expect.stringMatching(/belongs to \w+, /) });
    expect(stored(id).state).toBe('running');
  },
);

test("another user's folder is not used", async (context) => {
  const { uid, gid } = asUser(context, 65534);
  const folder = scratch();
  chownSync(folder, uid, gid);
  expect((await vramkit(['jobs'], { env: { VRAMKIT_JOBS: folder } }).ended).stderr).toContain('uid 65534');
});

test('a command is shown as text, whatever it contains', async () => {
  await hostWithJobs();
  await cli('wait', await detached([], ['true', '\x1b[2J\nfake\x9b', "it's"]));
  expect((await cli('jobs')).stdout).toMatch(
    /\$ true '\ufffd\[2J\ufffdfake\ufffd' 'it'\\''s'.*\n\n1 job: 1 succeeded\n$/,
  );
});

test('when a log has filled the disk, its job is still shown, and --clean makes room', async (context) => {
  await hostWithJobs();
  const disk = scratch();
  const script = `mount -t tmpfs -o size=256k tmpfs ${disk}; export VRAMKIT_JOBS=${disk}/jobs
    v() { ${quoted([process.execPath, CLI])} "$@" 2>&1; }
    id=$(v run --detach yes); v wait $id; v jobs | tail -1; v logs $id --tail 1 | head -1
    v run --detach true; v jobs --clean; v wait $(v run --detach true) && echo queued`;
  const { stdout } = await start('unshare', [...unshared(context, '--mount'), 'sh', '-c', script]).ended;
  expect(stdout).toMatch(/failed \(1\)\n1 job: 1 failed\ny\n.*may be full.*\n.* of 1 ended job\nqueued\n$/);
});

describe('stored jobs', () => {
  async function withStored() {
    const made = await hostWithJobs();
    cpSync(join(ROOT, 'test/jobs/stored/version-1'), made.folder, { recursive: true });
    return made;
  }

  test('version 1 opens whole, and a job from an earlier boot is lost', async () => {
    const { jobs } = await withStored();
    expect(await jobs()).toMatchObject([{ id: 'k3v9x2ab', outcome: 'lost', command: ['python', 'train.py'] }]);
    expect((await jobs('--all'))[0]).toMatchObject({
      id: '7hq2m4zd',
      outcome: 'failed',
      status: 3,
      vramBytes: 8 * 1024 ** 3,
    });
    expect((await cli('logs', '7hq2m4zd')).stdout).toBe('loss is NaN\n');
  });

  test('a record that was saved again with Windows line ends is still a job', async () => {
    const { folder, jobs } = await withStored();
    const path = join(folder, 'active/k3v9x2ab.jsonl');
    writeFileSync(path, readFileSync(path, 'utf8').replaceAll('\n', '\r\n'));
    expect(await jobs()).toMatchObject([{ id: 'k3v9x2ab', command: ['python', 'train.py'] }]);
  });

  test('a damaged one, or one of a later version, is named and left alone, also by --clean', async () => {
    const { folder } = await withStored();
    writeFileSync(join(folder, 'ended/aaaaaaaa.1.detached.jsonl'), '{"version":2}\n');
    writeFileSync(join(folder, 'ended/bbbbbbbb.1.detached.jsonl'), '{"vers');
    const { status, stdout, stderr } = await cli('jobs', '--all');
    expect([status, stdout]).toEqual([0, expect.stringContaining('2 jobs')]);
    expect(stderr).toMatch(/aaaaaaaa.*format 2, from a newer vramkit\n.*bbbbbbbb.*version: is missing/);
    await cli('jobs', '--clean');
    expect([readdirSync(join(folder, 'ended')).length, readdirSync(join(folder, 'logs'))]).toEqual([2, []]);
  });

  test('--clean takes no job that waits or runs, and tidying takes only old ones from the foreground', async () => {
    const { folder, jobs } = await withStored();
    const [old] = readdirSync(join(folder, 'ended'));
    cpSync(join(folder, 'ended', old), join(folder, 'ended/cccccccc.1.foreground.jsonl'));
    new JobReader().tidy();
    expect(readdirSync(join(folder, 'ended'))).toEqual([old, expect.stringContaining('k3v9x2ab')]);
    const id = await detached([], ['sleep', '600']);
    await cli('jobs', '--clean');
    expect(await jobs('--all')).toMatchObject([{ id }]);
    expect(readdirSync(join(folder, 'logs'))).toEqual([`${id}.log`, `${id}.remarks`]);
  });
});
