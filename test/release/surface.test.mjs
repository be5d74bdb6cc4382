// A program written against the release keeps working. surface.json lists what the release had: never remove from it.
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, ROOT, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { cards, load } from './support/cards.mjs';

const { modules, commands, metrics } = JSON.parse(readFileSync(new URL('surface.json', import.meta.url), 'utf8'));
const words = (text) => text.split(' ').filter(Boolean);

test.for(Object.entries(modules))('%s has its functions and classes', async ([name, { functions, classes }]) => {
  const loaded = load(name);
  const names = [...functions, ...Object.keys(classes)];
  expect(names.filter((one) => typeof loaded[one] !== 'function')).toEqual([]);
  for (const [className, members] of Object.entries(classes)) {
    const has = ([, isStatic, member]) => member in (isStatic ? loaded[className] : loaded[className].prototype);
    expect([...members.matchAll(/(static )?(\w+)/g)].filter((match) => !has(match)).map(([all]) => all)).toEqual([]);
  }
  const imported = await node(`import('${name}').then((all) => console.log(Object.keys(all).join(' ')))`).ended;
  expect(words(imported.stdout.trim())).toEqual(expect.arrayContaining(names));
});

test('every released type is exported, with its fields', async () => {
  const folder = scratch();
  mkdirSync(join(folder, 'node_modules'));
  symlinkSync(ROOT, join(folder, 'node_modules/vramkit'), 'junction');
  const uses = Object.entries(modules).flatMap(([name, { types }]) =>
    Object.entries(types).flatMap(([type, fields]) =>
      ['', ...words(fields).map((field) => `['${field}']`)].map((field) => `import('${name}').${type}${field}`),
    ),
  );
  writeFileSync(join(folder, 'uses.ts'), uses.map((use, index) => `export type T${index} = ${use};\n`).join(''));
  const flags = '--noEmit --strict --skipLibCheck --module node16 --types node --typeRoots'.split(' ');
  const args = [join(ROOT, 'node_modules/typescript/bin/tsc'), ...flags, join(ROOT, 'node_modules/@types'), 'uses.ts'];
  expect(await start(process.execPath, args, { cwd: folder }).ended).toMatchObject({ status: 0, stdout: '' });
});

// A symbol is a wrong value for every option, but only an option that is gone is called unknown.
test.for([
  ['vramkit', 'PoolOptions', ({ GpuPool }, options) => GpuPool.create(options)],
  [
    'vramkit',
    'LeaseRequest',
    async ({ GpuPool }, request, probe) => (await GpuPool.create({ probe })).acquire(request),
  ],
  ['vramkit', 'ProbeOptions', ({ createProbe }, options) => createProbe(options)],
  ['vramkit', 'SnapshotOptions', ({ snapshot }, options) => snapshot(options)],
  ['vramkit', 'ConcurrencyOptions', ({ deriveConcurrency }, options) => deriveConcurrency(options)],
  ['vramkit', 'WorkerCapacityOptions', ({ WorkerCapacity }, options) => new WorkerCapacity(options)],
  ['vramkit/match', 'DescribeHostOptions', ({ describeHost }, options) => describeHost(options)],
  ['vramkit/builds', 'PreferredOptions', ({ preferredBuilds }, options) => preferredBuilds(options)],
  ['vramkit/builds', 'FindOptions', ({ findInstalled }, options) => findInstalled(options)],
  ['vramkit/builds', 'InstallOptions', ({ installBuild }, options) => installBuild(options)],
  ['vramkit/builds', 'EnsureOptions', ({ ensureBestBuild }, options) => ensureBestBuild(options)],
  ['vramkit/leak', 'LeakTestOptions', ({ runLeakTest }, options) => runLeakTest(options)],
  ['vramkit/testing', 'Faults', ({ simulateGpus }, faults) => simulateGpus('1G', faults)],
])('%s takes every field of %s', async ([name, type, call]) => {
  const { probe } = cards('24G');
  const isUnknown = (field) =>
    (async () => call(load(name), { [field]: Symbol('wrong') }, probe))().then(
      () => false,
      ({ message }) => message.includes('unknown option'),
    );
  const unknown = [];
  for (const field of [...words(modules[name].types[type]), 'neverReleased']) {
    if (await isUnknown(field)) unknown.push(field);
  }
  expect(unknown).toEqual(['neverReleased']);
});

test.for(Object.entries(commands))('"vramkit %s" has its flags', async ([command, flags]) => {
  const { status, stdout } = await vramkit([...words(command), '--help']).ended;
  expect(status).toBe(0);
  expect(stdout).toContain(`Usage: vramkit ${command}`);
  const listed = [...stdout.matchAll(/^ {2}((?:-\w, )?--[\w-]+(?: <[^>]+>)?)/gm)];
  expect(listed.map(([, flag]) => flag.replace(/<.*>/, '<>'))).toEqual(expect.arrayContaining(flags));
});

test('the metrics server has its routes', async () => {
  const server = vramkit(['metrics', '--listen', '127.0.0.1:0'], { env: cards('24G').env });
  await server.says(/http:\S+metrics/);
  const [url] = /http:\S+metrics/.exec(server.output.stderr);
  const statusOf = async (suffix, method) => (await fetch(url + suffix, { method })).status;
  expect([await statusOf('/', 'GET'), await statusOf('?a=1', 'GET'), await statusOf('', 'HEAD')]).toEqual([
    200, 200, 200,
  ]);
  expect([await statusOf('', 'POST'), await statusOf('/other', 'GET')]).toEqual([405, 404]);
  const names = [...(await (await fetch(url)).text()).matchAll(/^# TYPE (\S+)/gm)].map(([, name]) => name);
  expect(names).toEqual(expect.arrayContaining(metrics));
});
