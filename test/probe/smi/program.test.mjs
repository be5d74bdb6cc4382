// Finding and running the program.
import { chmodSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createProbe } from '../../../dist/index.js';
import { inChild, machine, script, smiOver } from '../support/machines.mjs';

test('nvidia-smi is found on PATH', async () => {
  const env = { VRAMKIT_SOURCE: 'nvidia-smi', PATH: dirname(smiOver(machine('3x8G'))) + delimiter + process.env.PATH };
  expect((await inChild(`return require('vramkit').snapshot()`, env)).devices).toHaveLength(3);
});

describe.for(['snapshot', 'snapshotSync'])('%s', (call) => {
  const read = async (smiPath) => createProbe({ source: 'nvidia-smi', smiPath })[call]({ timeoutMs: 100_000 });

  test.for([
    ['prints without end', 'exec yes', /printed more than 16 MiB/],
    ['fails on standard error', 'echo "no loader" >&2; exit 127', /code 127.*it said "no loader"/],
    ['is killed', 'kill -KILL $$', /it said nothing/],
    ['waits for input', 'cat; echo done', /it said "done"/],
  ])('a program that %s is a clear failure', async ([, body, message]) => {
    await expect(read(script(body))).rejects.toMatchObject({
      code: 'SOURCE_UNAVAILABLE',
      message: expect.stringMatching(message),
    });
  });

  test('a program that may not be run is a clear failure', async () => {
    const path = script('');
    chmodSync(path, 0o644);
    await expect(read(path)).rejects.toMatchObject({
      code: 'SOURCE_UNAVAILABLE',
      message: expect.stringMatching(/EACCES/),
    });
  });
});
