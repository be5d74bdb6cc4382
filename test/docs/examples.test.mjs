// Every example in the README and the manual runs, or is marked as a fragment (```sh fragment). Every link leads somewhere.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { hostWithJobs } from '../jobs/support/queue.mjs';
import { CLI, ROOT, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const names = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs')).flatMap((name) => (name.endsWith('.md') ? `docs/${name}` : [])),
];
const pages = names.map((page) => ({ page, text: readFileSync(join(ROOT, page), 'utf8') }));
const blocks = pages.flatMap(({ page, text }) =>
  [...text.matchAll(/^ *```(.*?)\n(.*?)^ *```$/gms)].map(([, kind, source], index) => ({
    page,
    number: index + 1,
    kind,
    source,
  })),
);
const blocksOf = (...kinds) => blocks.filter(({ kind }) => kinds.includes(kind));

/** The first is run by test/history/manual.test.mjs, and the second is checked by test/package/workflows.test.mjs. */
const TESTED_ELSEWHERE = ['docs/sizes.md python', 'docs/ci.md yaml'];

test('every example is of a kind that runs, or is marked as a fragment', () => {
  const untested = blocks
    .filter(({ kind }) => !/^(js|sh|console|text|\w+ fragment)$/.test(kind))
    .map(({ page, kind }) => `${page} ${kind}`);
  expect(new Set(untested)).toEqual(new Set(TESTED_ELSEWHERE));
  for (const kind of ['js', 'sh']) expect(blocksOf(kind).map(({ page }) => page)).toContain('README.md');
});

/** A project that has vramkit installed. Its training programs are stand-ins that allocate 1 GiB and exit. */
function project() {
  const cwd = scratch();
  const program = (name, args) =>
    writeFileSync(join(cwd, name), `#!/bin/sh\nexec '${process.execPath}' ${args}\n`, { mode: 0o755 });
  program('vramkit', `'${CLI}' "$@"`);
  for (const name of ['python', 'torchrun', 'vllm'])
    program(name, `'${join(ROOT, 'dist/cli/demo/job.js')}' ${2 ** 30} 0 0`);
  mkdirSync(join(cwd, 'node_modules'));
  symlinkSync(ROOT, join(cwd, 'node_modules/vramkit'));
  return { cwd, env: { PATH: cwd + delimiter + process.env.PATH } };
}

// Of a console block, the lines that begin with `$ ` are run. The rest is sample output, which is not compared.
test.runIf(process.platform === 'linux').for(blocksOf('sh', 'console'))(
  '$page, example $number, runs in a shell',
  async ({ kind, source }) => {
    await hostWithJobs('2x24G');
    const commands = kind === 'sh' ? source : source.match(/(?<=^\$ ).*/gm).join('\n');
    // `sh -e` stops at the first command that fails, and `wait` gives the status of a command in the background.
    const script = `${commands}\n[ -z "$!" ] || wait $!`;
    const shell = start('sh', ['-ec', script], { ...project(), detached: true });
    // An example that never ends must not outlive its test.
    onTestFinished(() => {
      if (shell.exitCode === null) process.kill(-shell.pid, 'SIGKILL');
    });
    const { status, stderr } = await shell.ended;
    expect(status, stderr).toBe(0);
  },
);

test.for(blocksOf('js'))('$page, example $number, runs in Node', async ({ source }) => {
  const env = { VRAMKIT_SIMULATE: '2x24G', VRAMKIT_STATE_DIR: scratch(), CUDA_VISIBLE_DEVICES: undefined };
  const { status, stderr } = await start(process.execPath, ['--input-type=module', '-e', source], { env }).ended;
  expect(status, stderr).toBe(0);
});

test.for(pages)('$page has no dead link', ({ page, text }) => {
  const anchorsOf = (path) =>
    [...readFileSync(path, 'utf8').matchAll(/^#+ (.+)$/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const prose = text.replace(/^```.*?^```/gms, '');
  const dead = [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].filter(([, file, anchor]) => {
    const path = file ? join(ROOT, dirname(page), file) : join(ROOT, page);
    return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
  });
  expect(dead.map(([link]) => link)).toEqual([]);
});
