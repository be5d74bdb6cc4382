import { expect, test } from 'vitest';
import { node } from '../../support/children.mjs';
import { BRIEF_FLAGS, cards, leak, statuses } from '../support/rig.mjs';

const GiB = 1024 ** 3;
const HOLD = `const { allocate } = require('vramkit/testing'); allocate('2G'); console.log('ready', process.pid);`;
const SOUND = `${HOLD} setInterval(() => {}, 1000);`;
const LEAKING = `${HOLD} setInterval(() => allocate('8M'), 20);`;
const parentOf = (source) =>
  `require('node:child_process').spawn(process.execPath, ['-e', ${JSON.stringify(source)}], { stdio: 'inherit' })`;
const command = (source, env, ...more) =>
  leak([...BRIEF_FLAGS, '--duration', '4', ...more, '--', process.execPath, '-e', source], env).ended;

async function running(source, env) {
  const child = node(source, { env });
  await child.says('ready');
  return child;
}

test('--pid judges that process alone, beside one that leaks, and leaves it running', async () => {
  const { env } = cards('80G');
  const [sound, leaking] = await Promise.all([running(SOUND, env), running(LEAKING, env)]);
  const [first, second] = await Promise.all(
    [sound, leaking].map(({ pid }) => leak(['--pid', String(pid), ...BRIEF_FLAGS], env).ended),
  );
  expect(first).toMatchObject({ status: 0, report: { cards: [{ peakBytes: 2 * GiB }], requests: null } });
  expect(statuses(second.report)).toEqual({ peak: 'pass', slope: 'fail', oom: 'skipped', recovery: 'skipped' });
  expect([sound.exitCode, sound.signalCode]).toEqual([null, null]);
});

test("a command's descendants count, and end with the test", async () => {
  const { env, probe } = cards('24G');
  const { status, stderr } = await command(parentOf(LEAKING), env);
  expect([status, stderr]).toEqual([1, expect.stringContaining('ready')]);
  expect((await probe.snapshot({ fresh: true })).devices[0].processes).toEqual([]);
});

test.each([
  ['sound, and succeeds', SOUND, 0, 0],
  ['sound, and crashes', SOUND, 9, 3],
  ['leaking, and succeeds', LEAKING, 0, 1],
])('a command that is %s early', async (_, source, exit, status) => {
  const ending = `${source} setTimeout(() => process.exit(${exit}), 2000);`;
  const { report, ...end } = await command(ending, cards('24G').env, '--duration', '1h');
  expect([...report.notes, ...report.doubts].join()).toContain(`exited with status ${exit}`);
  expect(end.status).toBe(status);
});

test.each(['hideProcesses', 'unknownSizes', 'hostPids'])('%s: no pass, and --whole-card helps', async (fault) => {
  const { env } = cards('24G', { [fault]: true });
  const pid = String((await running(LEAKING, env)).pid);
  const [blind, whole] = await Promise.all(
    [[], ['--whole-card']].map((more) => leak(['--pid', pid, ...BRIEF_FLAGS, ...more], env).ended),
  );
  expect(blind).toMatchObject({ status: 3, report: { doubts: [expect.stringContaining('--whole-card')] } });
  expect(statuses(whole.report).slope).toBe('fail');
});

test.for([
  ['under a lease judges only the leased card', 'any', 0, 1],
  ['with no lease judges every card', '', 1, 2],
])('--whole-card %s', async ([, lease, status, count]) => {
  const gpus = cards('24G,24G');
  gpus.allocate('22G', { device: 0 });
  const env = { ...gpus.env, VRAMKIT_LEASE: lease, CUDA_VISIBLE_DEVICES: '1' };
  const { report, ...ended } = await command(SOUND, env, '--whole-card');
  expect([ended.status, report.cards.length]).toEqual([status, count]);
  expect(report.cards.at(-1).label).toMatch(/^GPU 1/);
});

test('a process that is gone and a program that is not found are status 2', async () => {
  const { env } = cards('24G');
  const gone = node('');
  await gone.ended;
  expect(await leak(['--pid', String(gone.pid)], env).ended).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`there is no process ${gone.pid}`),
  });
  expect(await leak(['--', 'vramkit-no-such-program'], env).ended).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('was not found'),
  });
});
