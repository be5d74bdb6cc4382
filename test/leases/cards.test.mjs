// Only cards that can take the job are leased, and a job stays on its card.
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, test, vi } from 'vitest';
import { doubtsAbout } from '../../dist/serve/index.js';
import { simulatedSmi } from '../probe/support/simulated-smi.mjs';
import { CLI, start } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';
import { admits, card, fakeProbe, GiB, poolOf, waiting } from './support/cards.mjs';
import { host, jobArgs } from './support/host.mjs';
import { run } from './support/jobs.mjs';

const EXCLUSIVE = { memory: '24G', computeMode: 'exclusive-process' };

async function outsider(size) {
  const job = start(process.execPath, jobArgs(size));
  await job.says('allocated');
  return job;
}

describe.for(['nvml', 'nvidia-smi'])('through %s', (source) => {
  async function outcome(flags) {
    const env = {
      VRAMKIT_SOURCE: source,
      ...(source !== 'nvml' && { VRAMKIT_SIMULATE: '', VRAMKIT_SMI_PATH: simulatedSmi() }),
    };
    return run(['--wait', '0', ...flags], ['true'], { env }).ended;
  }
  const ON_SECOND = { status: 0, stderr: expect.stringContaining('starting on GPU 1') };

  test('a card that takes one process, and has it, is passed over', async () => {
    await host([EXCLUSIVE, EXCLUSIVE]);
    await outsider('2G');
    expect(await outcome(['--vram', '8G'])).toMatchObject(ON_SECOND);
  });

  test.for([
    ['is in compute mode Prohibited', [{ memory: '16G', computeMode: 'prohibited' }, { memory: '24G' }], undefined],
    ['needs a reset', '16G,24G', { cardsNeedingReset: [0] }],
  ])('a card that %s is passed over, with a warning', async ([words, cards, faults]) => {
    await host(cards, faults);
    const { status, stderr } = await outcome(['--vram', '8G']);
    expect({ status, stderr }).toMatchObject(ON_SECOND);
    expect(stderr).toContain(`warning: GPU 0 ${words}, so it is not leased`);
    expect(await outcome(['--vram', '8G', '--devices', '0'])).toMatchObject({
      status: 124,
      stderr: expect.stringContaining(`: GPU 0 ${words}.`),
    });
  });

  test('a job with no size waits for a full card, unless it says that will do', async () => {
    await host();
    await outsider('23.2G');
    expect(await outcome([])).toMatchObject({ status: 124, stderr: expect.stringContaining('under 50% of it') });
    expect([(await outcome(['--min-free', '1G'])).status, (await outcome(['--min-free', '512M'])).status]).toEqual([
      124, 0,
    ]);
  });

  test("a GPU that shares the host's RAM takes a job", async () => {
    await host([{ memory: '24G', unified: true }]);
    expect((await outcome(['--vram', '64M'])).status).toBe(0);
  });
});

describe('a card that takes one process', () => {
  const exclusive = (rest) => fakeProbe(card(0, 24, { computeMode: 'exclusive-process', ...rest }));
  const listed = (name, MiB) => ({ processes: [{ pid: 1, name, usedBytes: MiB * 2 ** 20 }] });

  test('takes more leases for that process, and none for another', async () => {
    const pool = await poolOf({ probe: exclusive() });
    await pool.acquire({ vram: '2G' });
    expect(await admits(pool, { vram: '2G' })).toBe(true);
    await expect(pool.spawn({ vram: '2G', timeoutMs: 0 }, 'true')).rejects.toThrow('takes one process at a time');
  });

  test.for([
    ['a display server', listed('Xorg', 4), true],
    ['an MPS server', listed('nvidia-cuda-mps-server', 300), true],
    ['a program', listed('python', 300), false],
    ['a program that is not listed', { usedGiB: 1 }, false],
  ])('with %s on it', async ([, state, isFree]) => {
    expect(await admits(await poolOf({ probe: exclusive(state) }), { vram: '2G' })).toBe(isFree);
  });
});

test.for([
  [3, {}, ['DEVICE_SHARED']],
  [2, {}, []],
  [3, { minFree: '1G' }, []],
])(
  'with %i GiB of 24 held by outsiders and %j, a job with no size is warned: %j',
  async ([usedGiB, options, codes]) => {
    const pool = await poolOf({ probe: fakeProbe(card(0, 24, { usedGiB })), ...options });
    await pool.acquire();
    expect(pool.warnings.map(({ code }) => code)).toEqual(codes);
  },
);

test('the margin is taken off the room, and once in a message', async () => {
  const pool = await poolOf({ probe: fakeProbe(24), margin: '2G' });
  await pool.acquire({ vram: '16G' });
  expect((await pool.measureRoom()).rooms[0].availableBytes).toBe(6 * GiB);
  expect((await waiting(pool, { vram: '7G' })).heard[0].reason).toBe(
    'needs 7 GiB: GPU 0 has 6 GiB available after a margin of 2 GiB',
  );
});

test.for([
  [true, [0], true],
  [true, [1], false],
  [true, [], false],
  [false, [0], false],
])('with indices %s and lost cards %j, the numbering is in doubt: %s', async ([indices, lostCards, warns]) => {
  const { pool } = await host('2x24G', { lostCards }, { indices });
  await pool.acquire();
  expect(pool.warnings.some(({ code }) => code === 'AMBIGUOUS_INDICES')).toBe(warns);
});

test('a job is not started by an index that may mean another card', async () => {
  const { pool, gpus } = await host('3x24G', undefined, { indices: true });
  gpus.setFaults({ lostCards: [1] });
  await expect(pool.spawn({ devices: [2] }, 'true')).rejects.toMatchObject({
    code: 'SPAWN_FAILED',
    message: expect.stringContaining('Leave out indices'),
  });
  expect((await pool.status()).leases).toEqual([]);
  await (await pool.spawn({ devices: [0] }, 'true')).lease.ended;
});

test('a job that takes memory on another card is reported', async () => {
  const { pool } = await host('2x24G');
  const wrapper = run(
    ['--vram', '4G', '--devices', '0'],
    ['env', `CUDA_VISIBLE_DEVICES=${pool.devices[1].uuid}`, process.execPath, ...jobArgs('1G')],
  );
  await wrapper.says('the job has memory on GPU 1, which it has not leased');
  wrapper.stdin.end();
  expect((await wrapper.ended).status).toBe(0);
});

describe("llama.cpp's Vulkan build", () => {
  /** A folder with a llama-server that prints its variable, and with a vulkaninfo that lists `uuids`. */
  function install(uuids, backend = 'libggml-vulkan.so') {
    const folder = join(scratch(), 'bin');
    mkdirSync(folder);
    const section = (uuid, index) =>
      `GPU${index}:\n\tdeviceName = card\n\tdeviceUUID         = ${uuid.replace('GPU-', '')}\n\tdriverUUID = 00-11\n`;
    const scripts = {
      'llama-server': 'echo "on $GGML_VK_VISIBLE_DEVICES"',
      vulkaninfo: uuids ? `cat <<END\nDevices:\n========\n${uuids.map(section).join('')}END` : 'exit 1',
      [backend]: '',
    };
    for (const [name, script] of Object.entries(scripts)) {
      writeFileSync(join(folder, name), `#!/bin/sh\n${script}\n`);
      chmodSync(join(folder, name), 0o755);
    }
    vi.stubEnv('PATH', folder + delimiter + process.env.PATH);
  }
  const serve = () => run(['--quiet', '--vram', '4G', '--devices', '0'], ['llama-server']).ended;

  test("is kept on its card by Vulkan's own number for it", async () => {
    const { pool } = await host('2x24G');
    install(['6d657361-3232-2e33-2e36-000000000000', pool.devices[1].uuid, pool.devices[0].uuid]);
    expect(await serve()).toMatchObject({ stdout: 'on 2\n', stderr: '' });
  });

  test.for([
    ['vulkaninfo is missing or fails', () => undefined],
    ['vulkaninfo does not list GPU 0 exactly once', ({ uuid }) => [uuid, uuid]],
  ])('is refused without a wait if %s', async ([words, uuids]) => {
    const pool = await poolOf({ probe: fakeProbe(24, 24) });
    await pool.acquire({ gpus: 2 });
    install(uuids(pool.devices[0]));
    const message = expect.stringContaining(`${words}. Install vulkan-tools, use a CUDA build, or lease all the cards`);
    await expect(pool.spawn({ devices: [0] }, 'llama-server')).rejects.toMatchObject({ code: 'SPAWN_FAILED', message });
  });

  test('is named by serve before any request comes', async () => {
    install(undefined);
    const entries = [{ name: 'chat', command: ['llama-server'], fields: { vram: GiB } }];
    expect(await doubtsAbout({ entries }, await fakeProbe(24, 24).snapshot())).toEqual([
      expect.stringMatching(/^chat: cannot start "llama-server".*vulkaninfo is missing/),
    ]);
  });

  test('gets only a card that Vulkan lists', async () => {
    const { pool } = await host('2x24G');
    install([pool.devices[1].uuid]);
    const child = await pool.spawn({ vram: '4G' }, 'llama-server');
    expect([child.lease.device.index, await text(child.stdout)]).toEqual([1, 'on 0\n']);
  });

  test('needs no vulkaninfo if it leases all the cards', async () => {
    const pool = await poolOf({ probe: fakeProbe(24, 24) });
    install(undefined);
    expect(await pool.run({ gpus: 2 }, 'llama-server')).toMatchObject({ status: 0, stdout: 'on \n' });
  });

  test.runIf(process.platform === 'linux')('is kept on its card under nohup too', async () => {
    const { pool } = await host('2x24G');
    install([pool.devices[1].uuid, pool.devices[0].uuid]);
    // nohup leaves standard input open on /dev/null for writing, and that is how `run` knows of it.
    const words = [process.execPath, CLI, 'run', '--devices', '0', 'llama-server'];
    expect((await start('sh', ['-c', '"$@" 0>/dev/null', 'sh', ...words]).ended).stdout).toBe('on 1\n');
  });

  test.for([
    ['a CUDA build', [24, 24], 'libggml-cuda.so'],
    ['a host with one card', [24], undefined],
  ])('%s needs neither', async ([, cards, backend]) => {
    const pool = await poolOf({ probe: fakeProbe(...cards) });
    install(undefined, backend);
    expect(await pool.run({ vram: '4G' }, 'llama-server')).toMatchObject({ stdout: 'on \n' });
  });

  test('runs on simulated cards, which Vulkan does not know', async () => {
    await host('2x24G');
    install(undefined);
    expect(await serve()).toMatchObject({ stdout: 'on \n', stderr: '' });
  });
});
