// `run --detach`, `--time`, `logs`, `wait` and `rerun`.
import { existsSync, readdirSync, readFileSync, realpathSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { logoutWarning } from '../../dist/jobs/logout.js';
import { quoted, run, worker } from '../leases/support/jobs.mjs';
import { CLI, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { cli, detached, hostWithJobs } from './support/queue.mjs';

const sh = (script) => ['sh', '-c', script];

test('a loop keeps its order, and status names each job', async () => {
  const { pool, jobs } = await hostWithJobs();
  const blocker = await pool.acquire();
  const [order, ids] = [join(scratch(), 'order'), []];
  for (const number of [1, 2, 3, 4]) ids.push(await detached([], sh(`echo ${number} >>${order}`)));
  expect(await jobs()).toMatchObject(ids.map((id, at) => ({ id, state: 'waiting', position: at + 1, outcome: null })));
  expect((await cli('status')).stdout).toContain(`job ${ids[2]}: needs a GPU`);
  await blocker.release();
  expect(await cli('wait', ...ids)).toMatchObject({ status: 0, stderr: '' });
  expect(readFileSync(order, 'utf8')).toBe('1\n2\n3\n4\n');
  expect((await cli('history')).stdout).toContain(ids[3]);
});

test.for([
  [['--vram', '99G', '--', 'true'], 125, 'NEVER_FITS'],
  [['--', 'no-such-program'], 127, 'it was not found'],
  [['--', './no-such-program'], 127, 'it was not found'],
  [['--time', '0', '--', 'true'], 125, '--time must be more than 0'],
])('%j fails at once, and leaves no job', async ([args, status, words]) => {
  const { jobs, folder } = await hostWithJobs();
  expect(await cli('run', '--detach', ...args)).toMatchObject({
    status,
    stdout: '',
    stderr: expect.stringContaining(words),
  });
  expect([await jobs('--all'), readdirSync(join(folder, 'logs'))]).toEqual([[], []]);
});

test("the job has a session of its own, none of the caller's descriptors, and no trace of its runner", async () => {
  await hostWithJobs();
  const job = quoted(sh('cut -d" " -f6 /proc/$$/stat; ls /proc/$$/fd; env | grep -c -e RUNNER -e NODE_CHANNEL'));
  const line = `cut -d" " -f6 /proc/$$/stat; ${quoted([process.execPath, CLI])} run --detach -- ${job} 3>&1 60>&1`;
  const [session, id] = (await start('bash', ['-c', line]).ended).stdout.split('\n');
  const [jobSession, ...rest] = (await cli('logs', '--follow', id)).stdout.trim().split('\n');
  expect(jobSession).not.toBe(session);
  expect(rest).toEqual(['0', '1', '19', '2', '0']);
});

test('only the owner can read commands and logs, and the environment is not stored', async () => {
  const { folder } = await hostWithJobs();
  await cli('wait', await detached([], ['true'], { env: { TOKEN: 'hunter2' } }));
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  expect([folder, ...paths].filter((path) => statSync(path).mode & 0o077)).toEqual([]);
  const files = paths.filter((path) => statSync(path).isFile());
  expect([files.length, files.filter((path) => readFileSync(path).includes('hunter2'))]).toEqual([3, []]);
});

describe('logs', () => {
  test("gives output and errors byte for byte, and vramkit's remarks apart", async () => {
    await hostWithJobs();
    const id = await detached([], sh(String.raw`printf 'a\351\0'; printf '\033b' >&2; printf c`));
    const dump = await start('sh', ['-c', `${quoted([process.execPath, CLI])} logs -f ${id} | od -An -tx1`]).ended;
    expect([dump.stdout.trim(), dump.stderr]).toEqual(['61 e9 00 1b 62 63', expect.stringContaining('ended after')]);
  });

  test('--tail counts lines across the pieces that it reads', async () => {
    await hostWithJobs();
    const id = await detached([], ['seq', '100000']);
    await cli('wait', id);
    const tail = async (lines) => (await cli('logs', id, '--tail', `${lines}`)).stdout;
    expect([await tail(0), await tail(2)]).toEqual(['', '99999\n100000\n']);
    expect((await tail(30_000)).slice(0, 6)).toBe('70001\n');
    expect((await tail(200_000)).slice(0, 4)).toBe('1\n2\n');
  });

  test('--follow waits for a queued job, goes on across a preemption, and Ctrl-C ends only the following', async () => {
    const { pool, becomes } = await hostWithJobs();
    const blocker = await pool.acquire();
    const second = join(scratch(), 'second');
    const id = await detached(['--preemptible'], sh(`echo start; mkdir ${second} 2>&- && exec sleep 600; echo last`));
    const [follower, impatient] = [vramkit(['logs', '-f', id]), vramkit(['logs', '-f', id])];
    await blocker.release();
    await impatient.says('start');
    impatient.kill('SIGINT');
    await impatient.ended;
    await expect.poll(() => existsSync(second)).toBe(true);
    await pool.use({ priority: 1 }, () => becomes(id, { state: 'waiting' }));
    expect(await follower.ended).toMatchObject({ status: 0, stdout: 'start\nstart\nlast\n' });
  });
});

test('wait fails unless every job succeeded, and the report is there when it returns', async () => {
  await hostWithJobs();
  const report = join(scratch(), 'report.json');
  const [good, bad] = [await detached([], ['true']), await detached(['--report', report], sh('exit 3'))];
  expect(await cli('wait', bad, good)).toMatchObject({ status: 1, stderr: `vramkit: job ${bad}: failed (3)\n` });
  expect(JSON.parse(readFileSync(report, 'utf8'))).toMatchObject({ status: 3, jobId: bad });
  expect((await cli('wait', good)).status).toBe(0);
});

test('a job that waits too long has failed, and its log says why', async () => {
  const { pool, jobs } = await hostWithJobs();
  await pool.acquire();
  const id = await detached(['--wait', '2s'], ['true']);
  expect((await cli('logs', '--follow', id)).stderr).toContain('ACQUIRE_TIMEOUT');
  expect(await jobs()).toMatchObject([{ status: 124, outcome: 'failed', startedAtMs: null }]);
});

test('--time counts from the start, is not retried, and teaches no size', async () => {
  const { pool, jobs, records } = await hostWithJobs();
  const blocker = await pool.acquire();
  const job = worker('3G');
  const wrapper = run(['--vram', 'auto', '--key', 'k', '--retries', '2', '--time', '1s'], job.command);
  await wrapper.says('waiting');
  await new Promise((resolve) => setTimeout(resolve, 1100));
  await blocker.release();
  // The worker exits with 0 on SIGTERM.
  expect(await wrapper.ended).toMatchObject({ status: 124, stderr: expect.stringContaining('out of time') });
  expect(await jobs()).toMatchObject([{ outcome: 'out-of-time', status: 124, attempts: 1 }]);
  expect(records()).toMatchObject([{ outcome: 'interrupted' }]);
  expect(records()[0].ranMs).toBeGreaterThanOrEqual(1000);
});

describe('rerun', () => {
  test("has the job's flags and folder, and the present environment", async () => {
    const { jobs } = await hostWithJobs();
    const cwd = realpathSync(scratch());
    const first = await detached(['--vram', '2G'], sh('echo "$PWD $SEED $0"').concat('-- --vram'), {
      cwd,
      env: { SEED: 'old' },
    });
    const again = (await vramkit(['rerun', first], { env: { SEED: 'new' } }).ended).stdout.trim();
    expect((await cli('logs', '--follow', again)).stdout).toBe(`${cwd} new -- --vram\n`);
    expect((await jobs())[1]).toMatchObject({ id: again, rerunOf: first, vramBytes: 2 * 1024 ** 3 });
    await cli('wait', (await cli('rerun', first, '--vram', '20G')).stdout.trim());
    expect((await jobs())[2]).toMatchObject({ rerunOf: first, vramBytes: 20 * 1024 ** 3 });
  });

  test('--failed takes each failure once, and goes on past one whose folder is gone', async () => {
    const { jobs } = await hostWithJobs();
    const [gone, fixed] = [scratch(), join(scratch(), 'fixed')];
    const ids = [await detached([], ['false'], { cwd: gone }), await detached([], ['test', '-e', fixed])];
    ids.push(await detached([], ['true']), await detached([], ['sleep', '600']));
    await cli('wait', ...ids.slice(0, 3));
    await cli('cancel', ids[3]);
    await run([], ['false']).ended;
    rmSync(gone, { recursive: true });
    writeFileSync(fixed, '');
    const { status, stdout, stderr } = await cli('rerun', '--failed');
    expect([status, stderr]).toEqual([1, expect.stringContaining(`"${gone}" was not found`)]);
    expect((await cli('wait', stdout.trim())).status).toBe(0);
    expect((await cli('rerun', '--failed')).stdout).toBe('');
    expect((await jobs()).flatMap(({ rerunOf }) => rerunOf ?? [])).toEqual([ids[1]]);
  });
});

const SSH = '0::/user.slice/user-1000.slice/session-7.scope\n';
const DESKTOP = '0::/user.slice/user-1000.slice/user@1000.service/app.slice/vte-spawn.scope\n';

test.for([
  [SSH, 'ada', true, 'b true\nas 0\nas 0\n', /logind will end/],
  [SSH, 'ada', false, 'b false\nas 0\nas 0\n', null],
  [SSH, 'root', false, 'b true\nas 0\nas 0\n', null],
  [SSH, 'ada', false, 'b true\nas 0\nas 2 "root" "ada"\n', null],
  [SSH, 'ada', false, 'b false\nas 1 "ada"\nas 0\n', /logind will end/],
  [SSH, 'ada', false, '', null],
  [DESKTOP, 'ada', false, '', /enable-linger/],
  [DESKTOP, 'ada', true, '', null],
  ['0::/system.slice/runner.service\n', 'ada', false, 'b true\nas 0\nas 0\n', null],
])(
  'the warning about logging out, in %j as %s (lingers: %s) with %j',
  ([cgroup, user, lingers, settings, expected]) => {
    const warning = logoutWarning({ cgroup, user, lingers, readSettings: () => settings });
    expect(warning).toEqual(expected && expect.stringMatching(expected));
  },
);
