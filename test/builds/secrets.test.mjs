// No error, warning or record shows the values of a URL's query.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { ensureBestBuild } from '../../lib/builds/index';
import { vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { SERVER, tarGz } from './support/archives.mjs';
import { status } from './support/github.mjs';
import { KEY, oneBuild } from './support/one-build.mjs';

const ARCHIVE = tarGz([SERVER]);
const SIGNED = 'https://m.example/a?sig=secret';

function pinsFile(text) {
  const file = join(scratch(), 'pins.json');
  writeFileSync(file, text);
  return file;
}

test.for([
  ['a mirror that is not allowed', () => [{ pin: { url: SIGNED } }], 'not GitHub'],
  ['a URL with no scheme', () => [{ pin: { url: 'm.example/a?sig=secret' } }], 'm.example/a?sig=***'],
  ['an asset named by its URL', () => [{ pin: { asset: 'a?sig=secret' }, always: status(500) }], 'a?sig=***'],
  ['a refusal after a signed redirect', () => [{ always: status(403) }], 'HTTP 403'],
  ['a fetch that quotes its URL', () => [{}, { fetch: () => Promise.reject(new Error(`GET ${SIGNED}`)) }], 'sig=***'],
  ['a whole URL as a host', () => [{}, { allowHosts: [SIGNED] }], 'sig=***'],
  ['a URL as the pins file', () => [{}, { pins: SIGNED }], 'sig=***'],
  ['a slip in the JSON beside a URL', () => [{}, { pins: pinsFile(`{"urls": ["${SIGNED}",], "a": 1}`) }], 'not JSON'],
])('the error for %s', async ([, make, words]) => {
  const [serving, options] = make();
  const error = await (await oneBuild(ARCHIVE, serving)).install({ retries: 0, ...options }).catch((thrown) => thrown);
  expect(error.message).toContain(words);
  expect(inspect(error).replaceAll('secrets.test', '')).not.toContain('ecret');
});

test('the record of a failed check', async () => {
  const { options, folder } = await oneBuild(ARCHIVE);
  const verify = () => Promise.reject(new Error(`no model at ${SIGNED}`));
  await expect(ensureBestBuild({ ...options, platform: KEY, verify })).rejects.toThrow(/sig=\*\*\*$/);
  expect(JSON.parse(readFileSync(`${folder}.json`)).failure.reason).toMatch(/sig=\*\*\*$/);
});

test('the error for a wrong --api-url', async () => {
  const { stderr } = await vramkit(['builds', 'pin', '--api-url', 'api?key=secret'], { cwd: scratch() }).ended;
  expect(stderr).toContain('"api?key=***"');
});
