import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { CLI, node, start, vramkit } from '../support/children.mjs';

test('--version is the package’s', async () => {
  const { version } = createRequire(import.meta.url)('../../package.json');
  expect(await vramkit(['--version']).ended).toMatchObject({ status: 0, stdout: `${version}\n` });
});

test.for([[['--help']], [['help', 'run']], [['run', '--help']]])('%j has examples', async ([args]) => {
  expect(await vramkit(args).ended).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('vramkit run --vram 8G -- python'),
  });
});

test.for([
  [['stauts'], 'Did you mean status?'],
  [['--jsno'], 'Did you mean --json?'],
  [['doctor', '\x1b[2J'], 'too many arguments'],
  [['\x1b[2J'], '\ufffd[2J'],
])('%j exits 2', async ([args, words]) => {
  expect(await vramkit(args).ended).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(words) });
});

test.runIf(process.platform !== 'win32').for(['--help', 'run --help', '--version', 'stauts 2>&1'])(
  'vramkit %s ends as usual when nobody reads its output',
  async (args) => {
    // The first loop ends once the reader has gone.
    const script = `(trap '' PIPE; while echo 2>/dev/null; do :; done; "$0" "$1" ${args}; echo "status $?" >&2) | true`;
    const { stderr } = await start('sh', ['-c', script, process.execPath, CLI]).ended;
    expect(stderr).toBe(`status ${args.startsWith('stauts') ? 2 : 0}\n`);
  },
);

test('the demo loses jobs on the freest card, and none under leases', async () => {
  const { status, stdout } = await vramkit(['demo'], { env: { CUDA_VISIBLE_DEVICES: '' } }).ended;
  const [naive, leased] = [...stdout.matchAll(/(\d+) of 16 lost/g)].map(([, lost]) => Number(lost));
  expect([status, naive > 0, leased]).toEqual([0, true, 0]);
  expect(stdout).toContain('simulated');
  if (process.platform === 'linux')
    expect(stdout).toMatch(/--no-limit .*neighbour dies\n *vramkit .*refused .*neighbour lives/);
});

test('each module exists once, so snapshot() and a pool share a probe', async () => {
  const { stdout } = await node(`const { GpuPool, VramkitError, snapshot } = require('vramkit');
    const probe = require('./dist/probe').defaultProbe();
    probe.snapshot = async () => 'from the shared probe';
    console.log(GpuPool === require('./dist/pool').GpuPool, VramkitError === require('./dist/errors').VramkitError);
    snapshot().then(console.log);`).ended;
  expect(stdout).toBe('true true\nfrom the shared probe\n');
});

test('require loads three files, and gives what import does', async () => {
  const { stdout } = await node(`const required = require('vramkit');
    const files = Object.keys(require.cache).map((file) => require('node:path').basename(file));
    const eager = Object.entries(require('./dist/index'));
    import('vramkit').then((imported) => console.log(JSON.stringify({
      files,
      same: eager.length > 0 && eager.every(([name, value]) => required[name] === value && imported[name] === value),
    })));`).ended;
  expect(JSON.parse(stdout)).toEqual({ files: ['lazy-index.js', 'esm-bundle.js', 'errors.js'], same: true });
});

test('requiring the package loads neither the addon nor a dependency, and starts nothing', async () => {
  const { stdout } = await node(`Object.values(require('vramkit'));
    const loaded = Object.keys(require.cache).filter((file) => /node_modules|\\.node$/.test(file));
    process.stdout.write(JSON.stringify([loaded, process.getActiveResourcesInfo().filter((name) => name !== 'PipeWrap')]));`)
    .ended;
  expect(JSON.parse(stdout)).toEqual([[], []]);
});
