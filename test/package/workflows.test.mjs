import { mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const ours = readdirSync(join(ROOT, '.github/workflows')).map((file) => `.github/workflows/${file}`);
const examples = [...read('docs/ci.md').matchAll(/^```yaml\n(.*?)^```/gms)].map(([, text]) => text);

async function expectClean(context, args, input) {
  const actionlint = needProgram(context, 'actionlint', 'conda-forge');
  const child = start(actionlint, ['-config-file', '.github/actionlint.yaml', ...args]);
  child.stdin.end(input);
  expect(await child.ended).toMatchObject({ status: 0, stdout: '', stderr: '' });
}

test('the workflows pass actionlint', (context) => expectClean(context, ours));

test("so do the manual's", async (context) => {
  expect(examples).toHaveLength(2);
  for (const text of examples) await expectClean(context, ['-stdin-filename', 'example.yml', '-'], text);
});

test("the Docker recipe's line opens the mounted folder to every user, even after Docker has made it", async (context) => {
  const tmpfiles = needProgram(context, 'systemd-tmpfiles', "Debian's systemd-standalone-tmpfiles package");
  const [, line, mounted] = /echo '(.*)' \| sudo tee \/etc\/tmpfiles\.d[^`]*docker run .* -v (\S+):/.exec(
    read('docs/hosts.md'),
  );
  const root = scratch();
  mkdirSync(join(root, mounted), { recursive: true, mode: 0o755 });
  const child = start(tmpfiles, ['--create', `--root=${root}`, '-']);
  child.stdin.end(line.replace('root root', `${process.getuid()} ${process.getgid()}`));
  expect(await child.ended).toMatchObject({ status: 0 });
  expect(statSync(join(root, mounted)).mode & 0o7777).toBe(0o1777);
});

test('a self-hosted runner is used only on events that a fork cannot cause', () => {
  const selfHosted = [...ours.map(read), ...examples].filter((text) => text.includes('self-hosted'));
  expect(selfHosted).toContain(read('.github/workflows/gpu.yml'));
  for (const text of selfHosted) {
    const events = /^on:\n((?: .*\n)+)/m.exec(text)[1].match(/(?<=^ {2})\w+/gm);
    const isQueueOnly = /\njobs:\n {2}\w+:\n {4}if: github.event_name == 'merge_group'\n( {4}.*\n)+$/.test(text);
    const allowed = ['push', 'workflow_dispatch', 'merge_group', ...(isQueueOnly ? ['pull_request'] : [])];
    expect(allowed).toEqual(expect.arrayContaining(events));
  }
});
