import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { expect, test } from 'vitest';
import { saved, smiLog } from '../leak/support/logs.mjs';
import { cards, httpServer, leak } from '../leak/support/rig.mjs';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

const MARKUP = `</title><script>alert("1")</script> ]]> &amp; '`;
const parser = new XMLParser({ ignoreAttributes: false, attributeNamePrefix: '', htmlEntities: true });

async function reports(args, env) {
  const [html, junit] = ['leak.html', 'leak.xml'].map((name) => join(scratch(), name));
  const end = await vramkit(['leak', '--html', html, '--junit', junit, ...args], { env }).ended;
  const xml = readFileSync(junit, 'utf8');
  expect(XMLValidator.validate(xml)).toBe(true);
  return { ...end, page: readFileSync(html, 'utf8'), xml, suite: parser.parse(xml).testsuites.testsuite };
}

test('the terminal, the page and the XML tell the same', async () => {
  const { status, stdout, stderr, page, suite } = await reports(['--from', saved(smiLog())]);
  expect([status, stderr]).toEqual([1, '']);
  expect(stdout).toMatch(/3\.22 GiB ┤ +[▁-█]+\n/);
  expect(stdout).toContain('baseline 900 MiB · peak 3.22 GiB · final 3.22 GiB');
  expect(stdout).toMatch(/\nFAIL {2}slope: 120 MiB\/min \(allowed: below 50 MiB\/min\)\.\n$/);

  expect(suite).toMatchObject({ tests: '8', failures: '1', errors: '0', skipped: '4' });
  expect(suite.testcase.filter(({ failure }) => failure)).toMatchObject([{ classname: 'GPU 1', name: 'slope' }]);

  expect(page).toContain('<td class="fail">fail</td><td>120 MiB/min</td>');
  expect(page.match(/<(polyline class="memory"|line class="trend"|rect class="warm-up")/g)).toHaveLength(6);
  expect(page).not.toMatch(/NaN|Infinity|<script|src=|href=|url\(/);
});

test('too little evidence is status 3, and an error in the XML', async () => {
  const { status, suite, page } = await reports(['--from', saved(smiLog().split('\n', 2).join('\n'))]);
  expect([status, suite.failures, suite.errors]).toEqual([3, '0', '1']);
  expect(page).not.toMatch(/NaN|Infinity/);
});

test('a label and a URL stay text', async () => {
  const url = `${(await httpServer()).url}/${MARKUP}`;
  const brief = ['--duration', '100ms', '--cooldown', '0'];
  const label = `${MARKUP}\x1b[2J\uffff`;
  const { stdout, page, xml, suite } = await reports(['--url', url, '--label', label, ...brief], cards('24G').env);
  expect(suite.name).toBe(`${MARKUP}\ufffd[2J\ufffd`);
  expect(suite['system-out']).toContain(url);
  expect(page).not.toContain('<script');
  expect(page.split('&lt;script&gt;alert(&quot;1&quot;)&lt;/script&gt; ]]&gt; &amp;amp;')).toHaveLength(4);
  expect(stdout + page + xml).not.toContain('\x1b');
});

test("curl's flags describe the request", async () => {
  const { url, seen } = await httpServer();
  const { env } = cards('24G');
  const once = ['--url', url, '--duration', '100ms', '--cooldown', '0'];
  await leak([...once, '-X', 'PATCH', '-H', 'X-Key: a:b', '-d', `@${saved('from a file')}`], env).ended;
  await leak([...once, '-F', 'sum=1=1', '-F', `file=@${saved('sound', 'a.wav')}`], env).ended;
  expect([seen[0].method, seen[0].headers['x-key'], String(seen[0].body)]).toEqual(['PATCH', 'a:b', 'from a file']);
  const form = await new Response(seen[1].body, { headers: seen[1].headers }).formData();
  expect([form.get('sum'), await form.get('file').text()]).toEqual(['1=1', 'sound']);
});

test.each([
  ['nothing to test: give --url, --preset, --pid, -- CMD, or --from', () => []],
  ['--from cannot be used with --pid', (log) => ['--from', log, '--pid', String(process.pid)]],
  ['--warmup: expected a duration', (log) => ['--from', log, '--warmup', 'soon']],
  ['--max-slope: expected a number above 0', (log) => ['--from', log, '--max-slope', '0']],
  ['--from and --html name the same file', (log) => ['--from', log, '--html', log]],
  ['ENOENT', (log) => ['--from', `${log}.absent`]],
])('status 2, with the input untouched: %s', async (words, args) => {
  const log = saved(smiLog());
  expect(await leak(args(log)).ended).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(words) });
  expect(readFileSync(log, 'utf8')).toBe(smiLog());
});
