// The release's tarball, as a user gets it.
import { cpSync, existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire, isBuiltin } from 'node:module';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { TARGETS } from '../../scripts/prebuilds/targets.mjs';
import { needPrebuilds, needVariable } from '../platforms/support/prebuilt.mjs';
import { machine, smiOver } from '../probe/support/machines.mjs';
import { ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { commandIn, expectMainJob } from './support/main-job.mjs';
import { readJson, workshop } from './support/npm.mjs';
import { copyProject } from './support/project.mjs';

const { folder, npm, pnpm, node, runner } = await workshop();
const { version, exports } = readJson(ROOT, 'package.json');
const NO_COMPILER = { CC: 'false', CXX: 'false' };
// The Linux prebuilds are tagged as needing glibc.
const NO_PREBUILD = { LIBC: 'musl' };
const PREBUILT = /node_modules\/vramkit\/prebuilds\/linux-\w+\/vramkit\.glibc\.node$/;

let packing;
function tarball(context) {
  needPrebuilds(context, ...Object.keys(TARGETS));
  packing ??= (async () => {
    const project = copyProject(folder('project'), ['prebuilds', 'node_modules']);
    const { status, output } = await npm(project, ['run', 'pack:release']);
    expect(status, output).toBe(0);
    return join(project, `vramkit-${version}.tgz`);
  })();
  return packing;
}

async function install(context, flags, env, app = scratch()) {
  const { status, output } = await npm(app, ['install', '--prefix', app, ...flags, await tarball(context)], env);
  expect(status, output).toBe(0);
  return { app, output, installed: join(app, 'node_modules/vramkit') };
}

let installing;
/** One install, for the tests that do not change it. */
function plainInstall(context) {
  needPrebuilds(context, ...Object.keys(TARGETS));
  installing ??= install(context, ['--ignore-scripts'], {}, folder('app'));
  return installing;
}

const filesIn = (top) => readdirSync(top, { recursive: true }).filter((path) => lstatSync(join(top, path)).isFile());
const tool = (name, ...args) => start(join(ROOT, 'node_modules/.bin', name), args).ended;

describe.runIf(process.platform === 'linux')('the tarball', { timeout: 300_000 }, () => {
  test('installed with --ignore-scripts in an empty folder, it does the main job', async (context) => {
    const { app } = await plainInstall(context);
    await expectMainJob(app, PREBUILT);
  });

  test('holds every prebuild and nothing stray', async (context) => {
    const { installed } = await plainInstall(context);
    const files = filesIn(installed).filter((path) => !path.startsWith('node_modules/'));
    const prebuilt = Object.entries(TARGETS).flatMap(([name, target]) =>
      target.files.map((file) => `prebuilds/${name}/${file}`),
    );
    expect(files).toEqual(expect.arrayContaining([...prebuilt, 'CHANGELOG.md']));
    const expected =
      /^((dist|docs|examples|native|prebuilds|scripts)\/|(LICENSE|README.md|CHANGELOG.md|package.json|binding.gyp|CMakeLists.txt)$)/;
    expect(files.filter((path) => !expected.test(path))).toEqual([]);
  });

  test('gives the same names to require and to import, on every subpath', async (context) => {
    const { app } = await install(context, ['--ignore-scripts', 'bullmq', 'ioredis']);
    const names = Object.keys(exports).flatMap((path) => (path.endsWith('.json') ? [] : join('vramkit', path)));
    const source = `for (const name of ${JSON.stringify(names)}) import(name).then((imported) => {
      const required = Object.entries(require(name));
      if (required.length > 0 && required.every(([key, value]) => imported[key] === value)) console.log(name);
    })`;
    const { stdout, stderr } = await start(process.execPath, ['-e', source], { cwd: app }).ended;
    expect(stdout.trim().split('\n').sort(), stderr).toEqual(names.sort());
  });

  test('requires only what it declares', async (context) => {
    const { app, installed } = await plainInstall(context);
    const { dependencies, peerDependencies } = readJson(installed, 'package.json');
    const dist = join(installed, 'dist');
    const required = filesIn(dist)
      .filter((path) => path.endsWith('.js'))
      .flatMap((path) => [...readFileSync(join(dist, path), 'utf8').matchAll(/require\(['"]([\w@][^'"/]*)/g)])
      .map(([, name]) => name);
    const declared = (name) => isBuiltin(name) || name in dependencies || name in peerDependencies;
    expect(required).toContain('node-gyp-build');
    expect(required.filter((name) => !declared(name))).toEqual([]);

    const env = { VRAMKIT_SIMULATE: '24G', VRAMKIT_STATE_DIR: scratch() };
    expect((await start(commandIn(app), ['metrics'], { env }).ended).stdout).toMatch(/^vramkit_probe_up.* 1$/m);
  });

  test('with scripts and no compiler, it takes the prebuild and compiles nothing', async (context) => {
    const { app, installed, output } = await install(context, ['--foreground-scripts'], NO_COMPILER);
    expect(output).toContain('node scripts/install.js');
    expect(existsSync(join(installed, 'build'))).toBe(false);
    await expectMainJob(app, PREBUILT);
  });

  test('on musl with no compiler, the install succeeds and nvidia-smi is read', async (context) => {
    const { app, output } = await install(context, ['--foreground-scripts'], { ...NO_COMPILER, LIBC: 'musl' });
    expect(output).toContain('vramkit: the addon did not compile');
    const env = { LIBC: 'musl', VRAMKIT_SMI_PATH: smiOver(machine('24G')), VRAMKIT_STATE_DIR: scratch() };
    const status = await start(commandIn(app), ['status', '--json'], { env }).ended;
    expect(JSON.parse(status.stdout)).toMatchObject({
      source: 'nvidia-smi',
      devices: [{ memory: { freeBytes: 24 * 2 ** 30 } }],
    });
    const doctor = await start(commandIn(app), ['doctor'], { env }).ended;
    expect(doctor.stdout.replace(/\s+/g, ' ')).toMatch(
      /no prebuilt addon for linux-\w+-musl.*leases hold only within one process/,
    );
  });

  test('a prebuild that does not load fails no install either', async (context) => {
    const { app, installed } = await install(context, ['--ignore-scripts']);
    writeFileSync(join(installed, `prebuilds/linux-${process.arch}/vramkit.glibc.node`), 'damaged');
    const { status, output } = await npm(app, ['rebuild', 'vramkit', '--foreground-scripts'], NO_COMPILER);
    expect([status, output]).toEqual([0, expect.stringContaining('vramkit: the addon did not compile')]);
  });

  test.for(['5.0.0', '6.7.0'])('npm installs it in a project that has BullMQ %s', async (version, context) => {
    const app = scratch();
    const peers = { bullmq: version, ioredis: '4.28.5' };
    for (const name in peers) {
      mkdirSync(join(app, name));
      writeFileSync(join(app, name, 'package.json'), JSON.stringify({ name, version: peers[name] }));
    }
    writeFileSync(join(app, 'package.json'), '{"dependencies":{"bullmq":"file:bullmq","ioredis":"file:ioredis"}}');
    await install(context, ['--ignore-scripts'], {}, app);
    expect(readJson(app, 'node_modules/bullmq/package.json').version).toBe(version);
  });

  describe('with no install script run', () => {
    async function addWithPnpm(context) {
      const app = scratch();
      writeFileSync(join(app, 'package.json'), '{}');
      const { status, output } = await pnpm(app, ['add', await tarball(context)]);
      expect([status, output]).toEqual([0, expect.stringContaining('Ignored build scripts')]);
      return app;
    }
    const addWithNpm = async (context) => (await install(context, ['--ignore-scripts'])).app;

    test('pnpm installs it, and it does the main job', async (context) => {
      await expectMainJob(await addWithPnpm(context), PREBUILT);
    });

    test.for([
      ['npm rebuild vramkit', addWithNpm, (app) => npm(app, ['rebuild', 'vramkit'])],
      ['pnpm approve-builds', addWithPnpm, (app) => pnpm(app, ['approve-builds', '--all'])],
      [
        'node node_modules/vramkit/scripts/install.js',
        addWithPnpm,
        (app) => node(app, ['node_modules/vramkit/scripts/install.js']),
      ],
    ])('and no prebuild, doctor advises `%s`, which works', async ([advice, add, follow], context) => {
      const app = await add(context);
      rmSync(join(app, 'node_modules/vramkit/prebuilds'), { recursive: true });
      const env = { VRAMKIT_SIMULATE: '24G', VRAMKIT_STATE_DIR: scratch() };
      const { remedy } = JSON.parse((await start(commandIn(app), ['doctor', '--json'], { env }).ended).stdout)
        .findings[0];
      expect(remedy).toContain(`\`${advice}\``);
      expect(remedy.includes('`npm rebuild')).toBe(add === addWithNpm);
      const { status, output } = await follow(app);
      expect(status, output).toBe(0);
      await expectMainJob(app, /node_modules\/vramkit\/build\/Release\/vramkit\.node$/);
    });
  });

  describe('with other tools', () => {
    const installer = (context, path) => join(needVariable(context, 'VRAMKIT_TEST_INSTALLERS'), path);
    const READ = "require('vramkit').snapshot().then(({ source }) => source, (e) => e.message).then(console.log)";
    const simulated = () => ({ VRAMKIT_SIMULATE: '24G', VRAMKIT_STATE_DIR: scratch() });

    test("Next.js's tracer copies the addon, its libraries and the keeper", async (context) => {
      const { nodeFileTrace } = createRequire(import.meta.url)(installer(context, '@vercel/nft'));
      const { app, installed } = await plainInstall(context);
      const { fileList } = await nodeFileTrace([join(installed, 'dist/lazy-index.js')], { base: app });
      const copy = scratch();
      for (const file of fileList) cpSync(join(app, file), join(copy, file));
      expect((await node(copy, ['-e', READ], simulated())).output).toBe('nvml\n');
      for (const name of ['vramkit_limit.so', 'keeper-main.js']) expect([...fileList].join()).toContain(name);
    });

    test("Yarn's Plug'n'Play takes the prebuild, and without one the error's remedy works", async (context) => {
      const yarn = runner(installer(context, '@yarnpkg/cli-dist/bin/yarn.js'));
      const app = scratch();
      const installWith = async (manifest, env) => {
        writeFileSync(join(app, 'package.json'), JSON.stringify(manifest));
        const { status, output } = await yarn(app, ['install'], env);
        expect(status, output).toBe(0);
      };
      const read = async () => (await yarn(app, ['node', '-e', READ], { ...simulated(), ...NO_PREBUILD })).stdout;
      const dependencies = { vramkit: `file:${await tarball(context)}` };
      await installWith({ dependencies });
      expect((await yarn(app, ['node', '-e', READ], simulated())).stdout).toBe('nvml\n');

      const [, advice] = /add (".*}) to your package.json, and run `yarn install`/.exec(await read());
      await installWith({ dependencies, ...JSON.parse(`{${advice}}`) }, NO_PREBUILD);
      expect(await read()).toBe('nvml\n');
    });

    test("Bun takes the prebuild, and without one the error's remedy runs the install script", async (context) => {
      const bun = runner(installer(context, '@oven/bun-linux-x64/bin/bun'));
      const app = scratch();
      const read = async () => (await bun(app, ['--no-install', '-e', READ], simulated())).stdout;
      writeFileSync(join(app, 'package.json'), '{}');
      const { status, output } = await bun(app, ['add', await tarball(context)]);
      expect(status, output).toBe(0);
      expect(await read()).toBe('nvml\n');

      rmSync(join(app, 'node_modules/vramkit/prebuilds'), { recursive: true });
      const [, advice] = /run `bun (.*?)`/.exec(await read());
      expect((await bun(app, advice.split(' '), NO_COMPILER)).output).toMatch(/scripts\/install\.js.*1 script ran/s);
    });
  });

  test('publint finds nothing', async (context) => {
    const { status, stdout, stderr } = await tool(
      'publint',
      'run',
      await tarball(context),
      '--strict',
      '--level',
      'warning',
    );
    expect(status, stdout + stderr).toBe(0);
  });

  test('arethetypeswrong finds nothing', async (context) => {
    const { status, stdout, stderr } = await tool('attw', await tarball(context), '--no-definitely-typed');
    expect(status, stdout + stderr).toBe(0);
    expect(stdout).toContain('No problems found');
  });
});
