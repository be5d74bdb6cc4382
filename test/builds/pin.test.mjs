import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { loadPins } from '../../lib/builds/pins';
import { pinRelease } from '../../lib/builds/release/pin';
import { scratch } from '../support/scratch.mjs';
import { sha256 } from './support/archives.mjs';
import { standIn, status } from './support/github.mjs';

const named = (...names) => Object.fromEntries(names.map((name) => [name, `bytes of ${name}`]));
const CPU = 'llama-b1-bin-ubuntu-x64.tar.gz';
const EARLIER = '{ "builds": {} }';

async function pinning() {
  const github = await standIn();
  const file = join(scratch(), 'pins.json');
  writeFileSync(file, EARLIER);
  const pin = (more) => pinRelease({ file, tag: 'b1', fetch: github.fetch, retries: 0, ...more });
  async function refuses(message, more) {
    await expect(pin(more)).rejects.toMatchObject({
      code: 'BUILD_UNAVAILABLE',
      message: expect.stringMatching(message),
    });
    expect(readFileSync(file, 'utf8')).toBe(EARLIER);
    expect(readdirSync(dirname(file))).toEqual(['pins.json']);
  }
  return { github, file, pin, refuses };
}

test('each build of a release gets its key, and each CUDA build its runtime', async () => {
  const expected = {
    'linux-arm64-cuda-13.4': [
      13040,
      'llama-b1-bin-ubuntu-cuda-13.4-arm64.tar.gz',
      'cudart-llama-b1-bin-ubuntu-cuda-13.4-arm64.tar.gz',
    ],
    'linux-x64': [0, CPU],
    'linux-x64-vulkan': [0, 'llama-b1-bin-ubuntu-vulkan-x64.tar.gz'],
    'macos-arm64': [0, 'llama-b1-bin-macos-arm64.tar.gz'],
    'win-x64': [0, 'llama-b1-bin-win-cpu-x64.zip'],
    'win-x64-cuda-11.7': [11070, 'llama-b1-bin-win-cuda-cu11.7-x64.zip', 'cudart-llama-bin-win-cu11.7-x64.zip'],
    'win-x64-cuda-12.4': [12040, 'llama-b1-bin-win-cuda-12.4-x64.zip', 'cudart-llama-bin-win-cuda-12.4-x64.zip'],
  };
  const others = named(
    'llama-b1-bin-ubuntu-x64.zip',
    'llama-b1-bin-ubuntu-cuda-13.4-x64.tar.gz',
    'llama-b1-bin-ubuntu-arm64.tar.gz',
    'llama-b1-bin-ubuntu-rocm-7.2-x64.tar.gz',
    'llama-b1-bin-ubuntu-s390x.tar.gz',
    'llama-b1-xcframework.zip',
  );
  const files = { ...others, ...named(...Object.values(expected).flatMap(([, ...names]) => names)) };
  const { github, pin, file } = await pinning();
  github.release('b1', files, { amend: (name) => name.endsWith('ubuntu-arm64.tar.gz') && { state: 'open' } });

  expect((await pin()).leftOut).toEqual([
    { key: 'linux-arm64', reason: 'its archive is not uploaded' },
    { key: 'linux-x64-cuda-13.4', reason: 'the release has no CUDA runtime archive for it' },
  ]);
  const builds = await loadPins(file);
  const summary = builds.map(({ key, requiresCuda, archives }) => [
    key,
    [requiresCuda, ...archives.map((a) => a.asset)],
  ]);
  expect(Object.fromEntries(summary)).toEqual(expected);
  for (const archive of builds.flatMap(({ archives }) => archives)) {
    expect(archive).toMatchObject({ sha256: sha256(files[archive.asset]), bytes: files[archive.asset].length });
  }
  expect(github.downloads()).toEqual([]);
});

test('the latest release leads to its binaries, and the token goes to the API alone', async () => {
  const { github, pin, file } = await pinning();
  github.release('v1.0.0', { 'nightly-tag.txt': 'b1\r\n' }, { which: 'latest' });
  github.release('b1', { [CPU]: 'content' }, { amend: () => ({ digest: null }) });
  expect(await pin({ tag: undefined, token: 'secret' })).toMatchObject({ tag: 'b1', keys: ['linux-x64'] });
  expect((await loadPins(file))[0].archives[0].sha256).toBe(sha256('content'));
  expect(new Set(github.requests.map(({ host, headers }) => `${host} ${headers.authorization}`))).toEqual(
    new Set(['api.github.com Bearer secret', 'github.com undefined', 'release-assets.githubusercontent.com undefined']),
  );
});

test.for([
  [{ digest: undefined }, { download: false }, 'no SHA-256 digest'],
  [{ digest: `sha512:${'0'.repeat(128)}` }, { download: false }, 'no SHA-256 digest'],
  [{ digest: null, browser_download_url: 'https://github.com/gone' }, {}, 'HTTP 404'],
  [{ browser_download_url: 'https://example.com/a' }, {}, 'not GitHub'],
  [{}, { platforms: ['win-x64'] }, 'no build for win-x64. It has: linux-x64'],
  [{ name: 'source.zip' }, {}, 'no build for any platform'],
])('an asset with %j and the options %j is refused', async ([change, options, message]) => {
  const { github, refuses } = await pinning();
  github.release('b1', named(CPU), { amend: () => change });
  await refuses(message, options);
});

const spent = () => ({ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': Math.floor(Date.now() / 1000) + 7200 });

test.for([
  ['a spent limit', () => status(403, spent()), /rate limit.*Try again in (2h|1h 5\dm), or set GITHUB_TOKEN/],
  ['a secondary limit', () => status(429, { 'retry-after': '5' }), /rate limit.*Try again in 5s$/, 'secret'],
  ['a limit named in the body', () => status(403, {}, '{"message":"secondary rate limit"}'), /Try again in 1m/],
  ['another 403', () => status(403), /refused with HTTP 403/],
  ['a bad token', () => status(401), /refused GITHUB_TOKEN/, 'secret'],
  ['an unknown tag', () => status(404), /has no release b1/],
  ["a proxy's page", () => status(200, {}, '<html>'), /is not a release/],
  ['a redirect out of the API', () => status(302, { location: 'https://github.com/x' }), /redirected/, 'secret'],
])('%s is explained, and not asked again', async ([, answer, message, token]) => {
  const { github, refuses } = await pinning();
  github.api('tags/b1', answer());
  await refuses(message, { token, retries: 3 });
  expect(github.requests).toHaveLength(1);
});

test('a tag cannot steer the request', async () => {
  await expect((await pinning()).pin({ tag: '../../x' })).rejects.toMatchObject({ code: 'INVALID_OPTION' });
});

test.for([[['linux-x64']], [undefined]])(
  'pinning the platforms %j keeps all that it does not write',
  async ([platforms]) => {
    const { github, pin, file } = await pinning();
    const own = { tag: 'b0', url: 'https://mirror.example.com/a', sha256: '0'.repeat(64), note: 'mine' };
    const others = { 'win-x64': own, jetson: own, 'linux-x64-hip': own };
    writeFileSync(file, `\ufeff${JSON.stringify({ why: 'tested', builds: { 'linux-x64': 'wrong', ...others } })}`);
    github.release('b1', named(CPU));
    expect((await pin({ platforms })).kept).toEqual(Object.keys(others).map((key) => ({ key, tag: 'b0' })));
    expect(JSON.parse(readFileSync(file))).toEqual({
      format_version: 1,
      why: 'tested',
      builds: { 'linux-x64': expect.objectContaining({ tag: 'b1' }), ...others },
    });
  },
);

test.for(['my notes', '{"name": "app"}', '{"format_version": 2, "builds": {}}'])(
  'a file that holds %s is left alone, and nobody is asked',
  async (content) => {
    const { github, pin, file } = await pinning();
    writeFileSync(file, content);
    await expect(pin()).rejects.toMatchObject({ code: 'INVALID_PINS', message: expect.stringContaining('--pins') });
    expect(readFileSync(file, 'utf8')).toBe(content);
    expect(github.requests).toEqual([]);
  },
);

test.skipIf(process.platform === 'win32')('an empty, private file behind a link is filled, and stays so', async () => {
  const { github, pin, file } = await pinning();
  const link = join(scratch(), 'link.json');
  writeFileSync(file, '');
  chmodSync(file, 0o600);
  symlinkSync(file, link);
  github.release('b1', named(CPU));
  await pin({ file: link });
  expect(await loadPins(file)).toMatchObject([{ key: 'linux-x64' }]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
});
