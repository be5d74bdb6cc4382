// What the output flags and standard output may replace, leave behind and show.
import { closeSync, existsSync, linkSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { runLeakTest } from '../../dist/leak/index.js';
import { saved, smiLog } from '../leak/support/logs.mjs';
import { cards, httpServer } from '../leak/support/rig.mjs';
import { ROOT, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const read = (path) => readFileSync(path, 'utf8');
const earlier = (name) => saved(read(join(ROOT, 'test/release/stored/outputs', name)), name);
const cli = (args, options) => vramkit(args, { env: cards('24G').env, ...options });
const SELF = ['--pid', String(process.pid)];
const NODE = ['--', process.execPath, '-v'];

describe('an output flag', () => {
  test.each([
    ['leak', '--record', () => saved('{"mine":1}')],
    ['leak', '--junit', () => saved('<?xml version="1.0"?>\n<testsuites name="pytest"></testsuites>')],
    ['leak', '--html', () => saved('<!doctype html>\n<h1>Mine</h1>')],
    ['leak', '--html', () => earlier('leak.jsonl')],
    ['run', '--report', () => saved('#!/bin/sh\necho training\n')],
    ['run', '--report', () => saved(`${JSON.stringify(JSON.parse(read(earlier('report.json'))))}\n`, 'history.jsonl')],
  ])('%s %s refuses a file that is not its own kind, before any work (%#)', async (command, flag, make) => {
    const path = make();
    const before = read(path);
    expect(await cli([command, flag, path, ...NODE]).ended).toMatchObject({
      status: command === 'run' ? 125 : 2,
      stdout: '',
      stderr: expect.stringMatching(/^vramkit: .* is not .* that vramkit wrote.*\n$/),
    });
    expect(read(path)).toBe(before);
  });

  test.each([
    ['--body', (path) => ['--body', `@${path}`]],
    ['--form', (path) => ['-F', `file=@${path}`]],
    ['the command', (path) => ['--', process.execPath, `--in=${path}`]],
  ])('refuses its own kind too, if %s reads it under another name', async (field, input) => {
    const [path, link] = [earlier('leak.jsonl'), join(scratch(), 'link')];
    linkSync(path, link);
    const { url, seen } = await httpServer();
    const { status, stderr } = await cli(['leak', '--url', url, '--record', path, ...input(link)]).ended;
    expect([status, stderr, seen]).toEqual([
      2,
      expect.stringContaining(`${field} and --record name the same file`),
      [],
    ]);
  });

  test('of `run` refuses an earlier report that the job reads', async () => {
    const path = earlier('report.json');
    const { status, stderr } = await cli(['run', '--report', path, ...NODE, path]).ended;
    expect([status, stderr]).toEqual([125, expect.stringContaining('the command and --report name the same file')]);
  });

  test('is held to the same rule in the library', async () => {
    const { url } = await httpServer();
    const [mine, upload] = [saved('mine'), earlier('leak.jsonl')];
    await expect(runLeakTest({ url, record: mine })).rejects.toThrow('is not a recording that vramkit wrote');
    await expect(runLeakTest({ url, record: upload, files: { upload } })).rejects.toThrow('name the same file');
    expect(read(mine)).toBe('mine');
  });

  test('replaces an empty file, and then what it wrote there', async () => {
    const flags = ['--junit', saved(''), '--html', saved(''), '--record', saved('')];
    const report = saved('');
    for (const _ of ['first', 'second']) {
      expect((await cli(['leak', ...SELF, '--duration', '10ms', ...flags]).ended).status).toBe(3);
      expect((await cli(['run', '--report', report, '--', 'vramkit-no-such-program']).ended).status).toBe(127);
    }
  });

  test('run --report keeps a file that the job wrote there', async () => {
    const path = join(scratch(), 'result.json');
    const job = [process.execPath, '-e', `fs.writeFileSync(${JSON.stringify(path)}, 'result')`];
    expect([(await cli(['run', '--report', path, '--', ...job]).ended).status, read(path)]).toEqual([125, 'result']);
  });
});

describe("an earlier run's pass does not stay", () => {
  test.each([
    ['the server crashes', ['--health', '/health', '--', process.execPath, '-e', 'process.exit(1)'], 'status 1'],
    ['a value is wrong', ['--duration', 'soon'], 'standard error'],
    ['a flag is unknown', ['--duraton', '1m'], 'standard error'],
    ['another output is refused', ['--record', join(ROOT, 'lib')], 'standard error'],
  ])('when %s', async (_, args, words) => {
    const [junit, html] = [earlier('leak.xml'), earlier('leak.html')];
    const { url } = await httpServer((_, response) => response.writeHead(503).end());
    const flags = ['--url', url, '--junit', junit, '--html', html];
    expect(
      (await cli(['leak', ...(args.includes('--') ? [...flags, ...args] : [...args, ...flags])]).ended).status,
    ).toBe(2);
    expect(read(junit)).toMatch(new RegExp(`<error message="The test could not start: [^"]*${words}`));
    expect(read(html)).toMatch(/<title>inconclusive.*The test could not start/s);
  });

  test.each([{}, { driver: 'missing' }])('when the command is mistyped, whose text stays out (%j)', async (faults) => {
    const junit = earlier('leak.xml');
    const { env } = cards('24G', faults);
    expect((await cli(['leak', '--junit', junit, '--', 'KEY=SECRET', 'serve'], { env }).ended).status).toBe(2);
    expect(read(junit)).toContain('could not start');
    expect(read(junit)).not.toContain('SECRET');
  });

  test('when the test is killed', async () => {
    const junit = earlier('leak.xml');
    const child = cli(['leak', ...SELF, '--junit', junit]);
    await child.says('on no card yet');
    child.kill('SIGKILL');
    await child.ended;
    expect(read(junit)).toContain('<error message="The test has not finished');
  });
});

describe.runIf(existsSync('/dev/full'))('standard output on a full disk is one line', () => {
  test.each([
    ['a log that passes', 2, () => ['leak', '--from', saved(smiLog()), '--device', '0']],
    ['a log that fails', 1, () => ['leak', '--from', saved(smiLog())]],
    ['status --watch', 1, () => ['status', '--watch']],
    ['run --help', 125, () => ['run', '--help']],
  ])('for %s, with status %d', async (_, status, args) => {
    const full = openSync('/dev/full', 'w');
    onTestFinished(() => closeSync(full));
    expect(await cli(args(), { stdio: ['ignore', full, 'pipe'] }).ended).toMatchObject({
      status,
      stderr: expect.stringMatching(/^vramkit: cannot write to standard output: ENOSPC.*\n$/),
    });
  });
});

describe("a URL's password and query are shown nowhere", () => {
  test.each([
    ['in a run whose requests are redirected', (url) => ['--url', url, '--label', url], 3],
    ['when the health check fails', (url) => ['--url', url, '--health', '/health?key=SECRET'], 2],
    ['when the metrics page fails', (url) => ['--url', url, '--metrics-url', '/metrics?key=SECRET'], 2],
    ['when the scheme is missing', (url) => ['--url', url.replace('http://', '')], 2],
    ['when the flag is mistyped', (url) => [`--ulr=${url}`], 2],
    ['when the flag is missing', (url) => [url], 2],
  ])('%s', async (_, args, status) => {
    const { port } = await httpServer(({ url }, response) => response.writeHead(307, { location: `/v2${url}` }).end());
    const files = ['--junit', '--html', '--record'].map((flag) => [flag, saved('')]);
    const brief = ['--duration', '100ms', '--cooldown', '0', ...files.flat()];
    const end = await cli(['leak', ...brief, ...args(`http://ann:SECRET@127.0.0.1:${port}/embed?key=SECRET`)]).ended;
    const shown = [end.stdout, end.stderr, ...files.map(([, path]) => read(path))].join('\n');
    expect([end.status, /=\*\*\*|http:\/\/…/.test(shown), shown.includes('SECRET')]).toEqual([status, true, false]);
  });
});
