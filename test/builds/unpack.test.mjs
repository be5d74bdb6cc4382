import { readFileSync, readlinkSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { noise, SERVER, tarGz, zip } from './support/archives.mjs';
import { KEY, oneBuild } from './support/one-build.mjs';

const posix = process.platform !== 'win32';
const file = (path, content = path) => ({ path, content });

describe.for([
  ['tar.gz', tarGz],
  ['zip', zip],
  ['stored zip', (entries) => zip(entries, { compress: false })],
])('a %s', ([, pack]) => {
  const build = async (...entries) => oneBuild(await pack([SERVER, ...entries]));

  test('is unpacked flat, with its run bits and its chains of links', async () => {
    const library = noise(700_001);
    const { install, holds, folder } = await build(
      { path: 'llama-b1/libx.so', link: 'libx.so.0' },
      { path: 'llama-b1/libx.so.0', link: '../lib/libx.so.0.1' },
      { path: 'llama-b1/libx.so.0.1', link: '../lib/libx.so.0.1' },
      file('lib/libx.so.0.1', library),
      file('build/bin/empty', ''),
      { path: 'build/bin/llama-cli', mode: 0o6777 },
    );
    await install();
    holds('llama-server', 'llama-cli', 'empty', 'libx.so', 'libx.so.0', 'libx.so.0.1');
    expect(readFileSync(join(folder, 'libx.so')).equals(library)).toBe(true);
    if (!posix) return;
    expect(readlinkSync(join(folder, 'libx.so'))).toBe('libx.so.0');
    expect(['llama-cli', 'empty'].map((name) => statSync(join(folder, name)).mode & 0o6122)).toEqual([0o100, 0]);
  });

  test.for(['../../../evil', 'a/../../evil', '/evil-file', '..\\..\\evil', 'C:\\evil'])(
    'with the entry %s is refused',
    async (path) => (await build(file(path))).refuses('BUILD_VERIFICATION', /evil/),
  );

  test.for(['../../evil', '/evil', '..\\..\\evil', 'C:/evil'])('with a link to %s is refused', async (link) => {
    const { refuses } = await build({ path: 'top/out', link }, file('top/out/written-through'));
    await refuses('BUILD_VERIFICATION', 'link top/out points outside');
  });

  test('loses the links that lead to no file', async () => {
    const links = Object.entries({ 'top/up': '..', 'top/aaa': 'bbb', 'top/bbb': 'aaa', 'top/gone': 'nothing' });
    const { install, holds } = await build(...links.map(([path, link]) => ({ path, link })));
    await install();
    holds('llama-server');
  });

  test.for([
    ['two files', file('one/twin'), file('two/twin')],
    ['two files at one path', file('one/twin', 'a'), file('one/twin', 'b')],
    ['a link, then a file', { path: 'one/twin', link: 'llama-server' }, file('two/twin')],
    ['a file, then a link', file('one/twin'), { path: 'two/twin', link: 'llama-server' }],
    ['two links', { path: 'one/twin', link: 'a' }, { path: 'two/twin', link: 'b' }],
  ])('with one name for %s is refused', async ([, ...entries]) => {
    await (await build(...entries)).refuses('BUILD_VERIFICATION', 'two different entries have the name twin');
  });

  test('may repeat a file, and keeps both of two licences', async () => {
    const { install, holds } = await build(
      file('one/twin', 'same'),
      file('two/twin', 'same'),
      file('one/LICENSE'),
      file('two/LICENSE'),
    );
    await install();
    holds('llama-server', 'twin', 'LICENSE', 'LICENSE~5');
  });

  test('keeps a versioned library apart from the repeat of a file', async () => {
    const { install, holds } = await build(file('one/libx.so', 'x'), file('two/libx.so', 'x'), file('two/libx.so.3'));
    await install();
    holds('llama-server', 'libx.so', 'libx.so.3');
  });

  test('that unpacks past the cap is refused', async () => {
    const zeros = Buffer.alloc(2 ** 20);
    const { refuses } = await build(file('first', zeros), file('second', zeros));
    await refuses('BUILD_VERIFICATION', 'more than the cap of 2 MiB', { maxUnpackedBytes: '2M' });
  });

  test('that was cut short before it was pinned is refused', async () => {
    const { refuses } = await oneBuild((await pack([SERVER, file('library', noise(9000))])).subarray(0, 5000));
    await refuses('BUILD_VERIFICATION', 'cpu.bin cannot be unpacked');
  });
});

test('a zip whose entry is larger than it declares is refused', async () => {
  const archive = await zip([{ ...SERVER, content: Buffer.alloc(2 ** 22) }]);
  archive.writeUInt32LE(10, archive.indexOf('PK\x01\x02') + 24);
  await (await oneBuild(archive)).refuses('BUILD_VERIFICATION', 'not of the size that it declares');
});

test.for([
  ['a page of HTML', Buffer.from('<html>'), 'neither a zip nor a tar.gz'],
  ['gzip with no tar in it', gzipSync(noise(2000)), 'cannot be unpacked'],
  [
    'a tar cut short',
    gzipSync(gunzipSync(tarGz([{ ...SERVER, content: noise(9000) }])).subarray(0, 2048)),
    'Truncated',
  ],
  ['an entry past the default cap', tarGz([{ ...SERVER, size: 5 * 2 ** 30 }]), 'cap of 4 GiB'],
  ['a pipe', tarGz([SERVER, { path: 'pipe', type: 'FIFO' }]), 'pipe is not a plain file'],
  ['a sparse file', tarGz([SERVER, { path: 'holes', type: 'SparseFile' }]), 'holes is not a plain file'],
  ['a hard link to the outside', tarGz([SERVER, { path: 'a/b', type: 'Link', link: '../x' }]), 'points outside'],
  ['an escape in a name', tarGz([SERVER, file('\x1b[2J')]), '\ufffd\\[2J has a name that no file may have'],
  ['too many entries', tarGz(Array(10_001).fill({ path: 'a/', type: 'Directory' })), 'more than 10000 entries'],
])('%s is refused', async ([, archive, message]) => {
  await (await oneBuild(archive)).refuses('BUILD_VERIFICATION', message);
});

test('a hard link gives the content of its file', async () => {
  const { install, folder } = await oneBuild(tarGz([SERVER, { path: 'b/again', type: 'Link', link: SERVER.path }]));
  await install();
  expect(readFileSync(join(folder, 'again'), 'utf8')).toBe(SERVER.content);
});

test('all archives of a build go into one folder, or none does', async () => {
  const { install, holds, refuses, github, options } = await oneBuild(await zip([file('llama-server.exe')]));
  const runtime = github.asset('cudart.tar.gz', tarGz([file('cudart/cudart64_12.dll')]));
  const pinsWith = (second) => ({ builds: { [KEY]: { archives: [options.pins.builds[KEY], second] } } });
  await refuses('BUILD_VERIFICATION', 'cudart.tar.gz', { pins: pinsWith({ ...runtime, sha256: '1'.repeat(64) }) });
  const { executable } = await install({ pins: pinsWith(runtime) });
  holds('llama-server.exe', 'cudart64_12.dll');
  expect(executable).toMatch(/llama-server\.exe$/);
  if (posix) expect(statSync(executable).mode & 0o100).toBe(0o100);
});

test('a build without the executable is refused, and an option names another', async () => {
  const { install, refuses, folder } = await oneBuild(tarGz([file('llama-cli')]));
  await refuses('BUILD_UNAVAILABLE', 'no llama-server or llama-server.exe');
  expect((await install({ executable: 'llama-cli' })).executable).toBe(join(folder, 'llama-cli'));
});
