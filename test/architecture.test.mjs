// Imports run downwards only, and decisions stay pure. docs/architecture.md draws the same layers.
import { readdirSync, readFileSync } from 'node:fs';
import { join, posix } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/children.mjs';

/** Top first. A part may import itself and any part in a lower row. */
const LAYERS = [
  ['cli', 'lazy-index'],
  ['index', 'serve'],
  ['bullmq', 'models', 'metrics'],
  ['match', 'builds', 'leak', 'pool', 'testing'],
  ['jobs'],
  ['capacity', 'leases'],
  ['limit'],
  ['history', 'probe'],
  ['process'],
  ['native', 'start-command', 'state-folder'],
  ['options', 'esm-bundle', 'find-command'],
  ['abortable', 'errors', 'text'],
];

const files = readdirSync(join(ROOT, 'lib'), { recursive: true }).flatMap(
  (path) => /^(.*)\.ts$/.exec(path.replaceAll('\\', '/'))?.[1] ?? [],
);

const PURE = [
  ...files.filter((file) => /^leases\/(decide|sum)\//.test(file)),
  'capacity',
  'history/sizing',
  'match/pick',
  'match/admission',
  'builds/order',
  'leak/analyze',
];

function importsOf(file, { types }) {
  const source = readFileSync(join(ROOT, 'lib', `${file}.ts`), 'utf8');
  const code = types ? source : source.replace(/^(import|export) type [^;]*;/gm, '');
  return [...code.matchAll(/(?:from |import |import\(|require\()'([^']+)'/g)].map(([, name]) =>
    name.startsWith('.') ? posix.join(posix.dirname(file), name) : `outside:${name}`,
  );
}

const partOf = (file) => file.split('/')[0];
const rowOf = (file) => LAYERS.findIndex((row) => row.includes(partOf(file)));

test('every file is in a layer, and imports only from below', () => {
  expect(files.filter((file) => rowOf(file) < 0)).toEqual([]);
  const upwards = files.flatMap((file) =>
    importsOf(file, { types: true })
      .filter((target) => files.includes(target) && partOf(target) !== partOf(file) && rowOf(target) <= rowOf(file))
      .map((target) => `${file} imports ${target}`),
  );
  expect(upwards).toEqual([]);
});

test.for(PURE)('%s reaches no file, process, socket or driver', (entry) => {
  const reached = new Set([entry]);
  for (const file of reached)
    if (files.includes(file)) for (const target of importsOf(file, { types: false })) reached.add(target);
  expect(files).toContain(entry);
  expect([...reached].filter((name) => /^(native|outside:node:(fs|child_process|net|http|os))/.test(name))).toEqual([]);
});

test('every file is reached from an entry point', () => {
  const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  const subpaths = [...JSON.stringify(exports).matchAll(/dist\/([\w/-]+)\.js/g)].map(([, file]) => file);
  const reached = new Set([...subpaths, 'cli/main', 'cli/demo/job', 'cli/doctor/limit-job', 'leases/job/keeper-main']);
  for (const file of reached)
    if (files.includes(file)) for (const target of importsOf(file, { types: true })) reached.add(target);
  expect(files.filter((file) => !reached.has(file))).toEqual([]);
});

test.for(['jobs', 'leases', 'process'])('others use %s through its index alone', (part) => {
  const inside = (target) => partOf(target) === part && target !== `${part}/index`;
  expect(files.filter((file) => partOf(file) !== part && importsOf(file, { types: true }).some(inside))).toEqual([]);
});

test("only the supervisor signals a job's processes", () => {
  const runsJobs = /^(jobs|leases|models|bullmq|leak|pool|cli\/run|cli\/commands\/run)\b/;
  const signals = /\.kill\(|trySignal\((?![\w.]+, 0\))/;
  const signalling = files.filter((file) => signals.test(readFileSync(join(ROOT, 'lib', `${file}.ts`), 'utf8')));
  expect(signalling).toContain('process/supervisor');
  // That one wakes a job's runner, which then asks its own supervisor.
  expect(signalling.filter((file) => runsJobs.test(file))).toEqual(['jobs/control']);
});
