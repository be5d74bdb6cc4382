import { expect, test } from 'vitest';
import { GiB } from '../match/fixtures.mjs';
import { machine, noDriver, noLedger } from '../match/machines.mjs';
import { CLI, node, vramkit } from '../support/children.mjs';

const envOf = (gpus, env) => ({ env: { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined, ...env } });
const capacity = (gpus, args = [], env = {}) => vramkit(['capacity', ...args], envOf(gpus, env)).ended;

async function report(gpus, args = []) {
  const ended = await capacity(gpus, [...args, '--json']);
  expect(ended).toMatchObject({ status: 0, stderr: '' });
  return JSON.parse(ended.stdout);
}

const answers = ({ devices }) => devices.map(({ jobs, rule }) => `${jobs} ${rule}`);

/** Another process takes a lease, and keeps it until the test ends. */
function hold(gpus, request) {
  const source = `require('vramkit').GpuPool.create()
    .then((pool) => pool.acquire(${JSON.stringify(request)}))
    .then(() => { console.log('held'); process.stdin.resume(); });`;
  return node(source, envOf(gpus)).says('held');
}

test.each([
  ['80G,16G,4G', [], ['4 maximum', '3 memory', '1 minimum']],
  ['80G,16G,4G', ['--model', '16G'], ['4 maximum', '1 memory', '0 model-too-large']],
  [[{ memory: '80G', mig: ['10G', '20G'] }], [], ['2 memory', '4 memory']],
])('the cards %j with %j take %j', async (cards, args, expected) => {
  expect(answers(await report(machine(cards), args))).toEqual(expected);
});

test('memory in use is not available', async () => {
  const gpus = machine('2x24G');
  gpus.allocate('13G');
  gpus.allocate('24G', { device: 1 });
  expect(answers(await report(gpus))).toEqual(['2 memory', '0 full']);
});

test("another process's reservation is not available, and is shown", async () => {
  const gpus = machine('24G');
  await hold(gpus, { vram: '10G' });
  expect(await report(gpus, ['--model', '7G'])).toEqual({
    source: 'nvml',
    simulated: true,
    modelBytes: 7 * GiB,
    warnings: [],
    devices: [
      {
        label: 'GPU 0',
        index: 0,
        uuid: expect.stringMatching(/^GPU-/),
        name: expect.any(String),
        freeBytes: 24 * GiB,
        leases: 1,
        heldBackBytes: 10 * GiB,
        availableBytes: 14 * GiB,
        jobs: 2,
        rule: 'memory',
        reason: '14 GiB available at 7 GiB a job',
      },
    ],
  });
  expect((await capacity(gpus)).stdout).toContain('24 GiB free, of which 10 GiB is kept for 1 lease\n');
});

test.for([{ vram: '24G' }, {}])('a card that is wholly taken by %j takes no job', async (request) => {
  const gpus = machine('24G');
  await hold(gpus, request);
  expect(answers(await report(gpus))).toEqual(['0 full']);
});

test.for([
  [{ vram: '20G' }, '2 memory'],
  [{ vram: '4G' }, '0 model-too-large'],
  [{}, '2 memory'],
])('under a lease of %j, the room is that of the lease', async ([request, answer]) => {
  const gpus = machine('2x24G');
  const flags = request.vram ? ['--vram', request.vram] : [];
  const args = ['run', ...flags, '--', process.execPath, CLI, 'capacity', '--model', '10G', '--json'];
  const { stdout } = await vramkit(args, { env: { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined } }).ended;
  expect(answers(JSON.parse(stdout))).toEqual([answer]);
});

test('a lost card does not hide the other', async () => {
  const { status, stdout, stderr } = await capacity(machine('2x16G', { lostCards: [0] }));
  expect(status).toBe(0);
  expect(stdout).toMatch(/GPU 1 .*\n {2}3 jobs/);
  expect(stderr).toContain('GPU 0');
});

test('a ledger that cannot be read is among the warnings', async () => {
  const { stdout } = await capacity(machine('24G'), ['--json'], noLedger());
  expect(JSON.parse(stdout).warnings).toEqual([{ code: 'LEDGER_UNAVAILABLE', message: expect.any(String) }]);
});

test("a card's name stays text", async () => {
  const { stdout } = await capacity(machine([{ memory: '8G', name: 'A\x1b[2JB' }]));
  expect(stdout).toContain('A\ufffd[2JB (simulated)');
});

test.each([
  ['No GPU was found', noDriver],
  ['CUDA_VISIBLE_DEVICES leaves none', () => ({ CUDA_VISIBLE_DEVICES: '-1' })],
])('with no card it says "%s"', async (words, env) => {
  const ended = await capacity(machine('24G'), [], env());
  expect(ended).toMatchObject({ status: 0, stdout: expect.stringContaining(words) });
});

test.each([
  [['--model', '14'], '--model: expected a size with a unit'],
  [['--model', '-1G'], '--model: expected a size with a unit'],
  [['--modle', '14G'], 'Did you mean --model?'],
  [['--model', 'nope.gguf'], 'there is no file "nope.gguf"'],
  [['-c', '4096'], 'flags go after --'],
  [['14G'], 'too many arguments: a size goes after --model'],
])('%j exits 2', async (args, words) => {
  expect(await capacity(machine('24G'), args)).toMatchObject({
    status: 2,
    stdout: '',
    stderr: expect.stringContaining(words),
  });
});
