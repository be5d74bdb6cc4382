import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadPins } from '../../lib/builds/pins';
import { scratch } from '../support/scratch.mjs';

const DIGEST = 'ab'.repeat(32);
const ARCHIVE = { url: 'https://github.com/a/cpu.zip', sha256: DIGEST };
const PINS = {
  builds: {
    'win-x64': { tag: 'b1', bytes: 7, ...ARCHIVE },
    'win-x64-cuda': { accelerator: 'cuda', requires_cuda: 12040, archives: [{ asset: 'é.zip', ...ARCHIVE }] },
  },
};
const TEXT = JSON.stringify(PINS, null, 2);

function saved(content) {
  const file = join(scratch(), 'pins.json');
  writeFileSync(file, content);
  return file;
}

test.for([
  ['as it is', TEXT],
  ['with a byte-order mark', `\ufeff${TEXT}`],
  ['with CRLF', TEXT.replaceAll('\n', '\r\n')],
  ['as UTF-16 LE', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['as UTF-16 BE', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
  ['in upper case', TEXT.replaceAll(DIGEST, DIGEST.toUpperCase()).replace('"cuda"', '"CUDA"')],
  ['in another order', JSON.stringify({ builds: Object.fromEntries(Object.entries(PINS.builds).reverse()) })],
  ['with unknown fields', TEXT.replace('{', '{"version": "7",').replaceAll('"url"', '"note": [1], "url"')],
  ['with null for what is left out', TEXT.replace('"accelerator"', '"tag": null, "accelerator"')],
])('a file saved %s gives the same builds', async ([, content]) => {
  const needing = (cuda) => ({
    platform: 'win-x64',
    requiresCuda: cuda,
    architectures: null,
    machineCodeRequiresCuda: cuda,
  });
  const cpu = { key: 'win-x64', tag: 'b1', accelerator: 'cpu', ...needing(0) };
  const cuda = { key: 'win-x64-cuda', tag: null, accelerator: 'cuda', ...needing(12040) };
  expect(await loadPins(saved(content))).toEqual([
    { ...cpu, archives: [{ asset: 'cpu.zip', bytes: 7, ...ARCHIVE }] },
    { ...cuda, archives: [{ asset: 'é.zip', bytes: null, ...ARCHIVE }] },
  ]);
});

const cpu = (change) => ({ builds: { 'win-x64': { ...ARCHIVE, ...change } } });
const cuda = (pin) => ({ builds: { 'win-x64-cuda': pin } });

test.for([
  [null, 'the top level: expected an object'],
  [{}, 'builds: is missing'],
  [{ builds: [] }, 'builds: expected an object'],
  [{ ...PINS, format_version: 2 }, 'format_version: expected 1'],
  [{ ...PINS, format_version: '1' }, 'reads, received "1"'],
  [cuda({ ...ARCHIVE, accelerator: 'cuda.' }), 'builds.win-x64-cuda.accelerator: expected a name'],
  [{ builds: { 'win-x64': 'x' } }, 'builds.win-x64: expected an object'],
  [{ builds: { 'win-x64-../../x': ARCHIVE } }, 'builds.win-x64-../../x: expected a key'],
  [{ builds: { 'test-x64.json': ARCHIVE } }, 'builds.test-x64.json: expected a key'],
  [{ builds: { '..': ARCHIVE } }, 'expected a key'],
  [cuda({ ...ARCHIVE, cuda_architectures: ['8.6'] }), 'cuda_architectures[0]: expected text such as "86-real"'],
  [cuda({ ...ARCHIVE, cuda_architectures: [] }), 'cuda_architectures: expected at least one architecture'],
  [cuda({ ...ARCHIVE, machine_code_requires_cuda: 12000 }), 'machine_code_requires_cuda: needs "cuda_architectures"'],
  [cpu({ url: undefined }), 'builds.win-x64.url: is missing'],
  [cpu({ url: 'cpu.zip' }), 'builds.win-x64.url: expected a URL, received "cpu.zip"'],
  [cpu({ sha256: 'abc' }), 'builds.win-x64.sha256: expected 64 hexadecimal digits'],
  [cpu({ bytes: '7' }), 'builds.win-x64.bytes: expected a whole number'],
  [cpu({ bytes: -1 }), 'builds.win-x64.bytes: expected a whole number'],
  [cpu({ tag: 1 }), 'builds.win-x64.tag: expected text'],
  [cpu({ accelerator: 'cuda' }), "builds.win-x64.accelerator: win-x64 is the CPU build's key"],
  [cuda({ ...ARCHIVE, requires_cuda: 12.4 }), 'builds.win-x64-cuda.requires_cuda: expected a CUDA version'],
  [cuda({ ...ARCHIVE, requires_cuda: 12 }), 'such as 12040 for 12.4'],
  [cuda({ archives: [] }), 'builds.win-x64-cuda.archives: expected at least one archive'],
  [cuda({ archives: [ARCHIVE, { url: ARCHIVE.url }] }), 'builds.win-x64-cuda.archives[1].sha256: is missing'],
  [cuda({ url: 'https://github.com/b', archives: [ARCHIVE] }), 'builds.win-x64-cuda.url: stands beside'],
  [cpu({ sha256: '\x1b[2J' }), 'received "\ufffd[2J"'],
])('wrong pins name the field: %j', async ([pins, message]) => {
  await expect(loadPins(pins)).rejects.toMatchObject({
    code: 'INVALID_PINS',
    message: expect.stringContaining(message),
  });
});

test.for([
  [() => saved(TEXT.slice(0, -9)), 'not JSON'],
  [() => saved(''), 'not JSON'],
  [() => saved(TEXT + ' '.repeat(2 ** 20)), 'larger than 1 MiB'],
  [() => join(scratch(), 'pins.json'), 'vramkit builds pin'],
])('a file that cannot be used is named, with the cause (%#)', async ([make, cause]) => {
  const message = expect.stringMatching(`pins.json: .*${cause}`);
  await expect(loadPins(make())).rejects.toMatchObject({ code: 'INVALID_PINS', message });
});
