// The preloaded library, over a stand-in for the kernel driver.
import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  ALLOCATE,
  bytes,
  CLIENT,
  CONTROL,
  caller,
  cardHandle,
  FREE,
  GiB,
  HEAP,
  limitedJob,
  MiB,
  NO_MEMORY,
  OVERHEAD,
  SHORT_ALLOCATE,
  words,
} from './support/job.mjs';

const onLinux = describe.runIf(process.platform === 'linux');
const TAKEN = expect.any(Number);

async function end(child) {
  child.kill('SIGKILL');
  await expect.poll(() => child.signalCode).toBe('SIGKILL');
}

async function fork(child) {
  const pid = await child.step('fork');
  onTestFinished(() => void spawnSync('kill', ['-9', String(pid)]));
  return pid;
}

onLinux('one process', () => {
  test("rounding and the card's loss for the process stay inside the limit", async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    expect(await a.take(GiB - OVERHEAD + 1)).toBeNull();
    expect(await a.take(GiB - OVERHEAD - MiB)).toEqual(TAKEN);
    expect(await a.take(1)).toBeNull();
    expect(job.count.read()).toEqual({
      limitBytes: GiB,
      guard: null,
      cards: [
        { instance: 0, usedBytes: GiB - OVERHEAD, chargedBytes: GiB, peakBytes: GiB - OVERHEAD, peakChargedBytes: GiB },
      ],
      refused: { times: 2, askedBytes: 2 * MiB, usedBytes: GiB - OVERHEAD },
    });
  });

  test('a block that the driver rounds past the limit is given back', async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    const inPagesOf512MiB = { more: 2 << 20 };
    expect([await a.take(MiB, inPagesOf512MiB), await a.take(MiB, inPagesOf512MiB)]).toEqual([TAKEN, null]);
    expect(job.count.read().cards).toMatchObject([{ chargedBytes: 512 * MiB + OVERHEAD, peakBytes: 512 * MiB }]);
  });

  test('each card has the limit to itself, also for memory under a subdevice', async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    await a.take(600 * MiB);
    expect([await a.take(700 * MiB, { parent: 0x201 }), await a.take(600 * MiB)]).toEqual([TAKEN, null]);
    expect([job.used(0), job.used(1)]).toEqual([600 * MiB, 700 * MiB]);
    await a.free(cardHandle(1));
    expect([job.used(0), job.used(1)]).toEqual([600 * MiB, 0]);
    await a.free(CLIENT);
    expect(job.count.read().cards).toMatchObject([{ chargedBytes: 0 }, { chargedBytes: 0 }]);
  });

  test('memory under a parent that was never seen is held too', async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    expect([await a.take(600 * MiB, { parent: 7 }), await a.take(600 * MiB, { parent: 7 })]).toEqual([TAKEN, null]);
    await a.free(7);
    expect(await a.take(600 * MiB, { parent: 7 })).toEqual(TAKEN);
  });

  test('address space, host memory and what the driver refuses are not counted', async () => {
    const job = limitedJob(200 * GiB);
    const a = await job.start();
    for (const options of [{ flags: 0x80000 }, { attributes: 1 << 25 }, { attributes: 3 << 25 }]) {
      expect(await a.take(GiB, options)).toEqual(TAKEN);
    }
    expect(await a.take(150 * GiB)).toBeNull();
    expect(job.count.read()).toMatchObject({ cards: [], refused: null });
    expect(await a.take(2n ** 64n - 1n)).toBeNull();
  });

  test('the short call and the heap call are held too, and a failed free frees nothing', async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    const size = BigInt(400 * MiB);
    const short = async (handle) =>
      (
        await a.call(
          SHORT_ALLOCATE,
          bytes(32, { 0: CLIENT, 4: cardHandle(0), 8: handle, 12: 0x40 }),
          bytes(128, { 64: size }),
        )
      ).argument.readUInt32LE(28);
    const heap = async (action, handle) =>
      (
        await a.call(HEAP, bytes(184, { 0: CLIENT, 4: cardHandle(0), 8: action, 44: handle, 88: size }))
      ).argument.readUInt32LE(20);
    expect([await short(0xbad), await heap(2, 1), await short(2), await heap(2, 3)]).toEqual([
      0,
      0,
      NO_MEMORY,
      NO_MEMORY,
    ]);
    await heap(3, 1);
    await a.free(0xbad);
    expect(job.used()).toBe(400 * MiB);
  });

  test('thousands of blocks, freed in any order, are each counted once', async () => {
    const job = limitedJob(100 * GiB);
    const a = await job.start();
    const sizes = Array.from({ length: 3000 }, (_, at) => (1 + (at % 5)) * 2 * MiB);
    const handles = await Promise.all(sizes.map((size) => a.take(size)));
    let left = sizes.reduce((sum, size) => sum + size);
    for (let step = 0; step < sizes.length; step++) {
      const at = (step * 1237) % sizes.length;
      await a.free(handles[at]);
      left -= sizes[at];
      if (step % 100 === 99) expect(job.used()).toBe(left);
    }
  });

  test('it is told of a card of its size, and never of more free memory than there is; NVML gets the truth', async () => {
    const a = await limitedJob(4 * GiB).start();
    await a.take(GiB);
    expect(await a.sizes()).toEqual({ totalBytes: 4 * GiB, freeBytes: 3 * GiB - OVERHEAD });
    expect(await a.sizes({ card: 1 })).toEqual({ totalBytes: 4 * GiB, freeBytes: 4 * GiB - OVERHEAD });
    expect(await a.sizes({ freeBytes: GiB })).toEqual({ totalBytes: 4 * GiB, freeBytes: GiB });
    expect(await a.sizes({ from: 'libnvidia-ml.so.1' })).toEqual({ totalBytes: 100 * GiB, freeBytes: 100 * GiB });
  });

  test('it can be counted without a cap, and its limit changed while it runs', async () => {
    const job = limitedJob(null);
    const a = await job.start();
    const large = await a.take(60 * GiB);
    expect(await a.sizes()).toEqual({ totalBytes: 100 * GiB, freeBytes: 100 * GiB });
    expect(job.count.resize(GiB)).toMatchObject({ limitBytes: GiB, cards: [{ usedBytes: 60 * GiB }] });
    expect(await a.take(MiB)).toBeNull();
    await a.free(large);
    expect(await a.take(2 * GiB)).toBeNull();
    job.count.resize(3 * GiB);
    expect(await a.take(2 * GiB)).toEqual(TAKEN);
  });

  test('odd requests and bad pointers get what the driver alone would give', async () => {
    const memory = bytes(48, { 12: 0x40 });
    const sizes = (command, size = 16) => bytes(32, { 8: command, 24: size });
    const calls = [
      ...[ALLOCATE, SHORT_ALLOCATE, HEAP, FREE, CONTROL].flatMap((request) => [
        [request, 'null'],
        [request, 'wild'],
      ]),
      ...['null', 'wild'].flatMap((pointer) => [
        [ALLOCATE, memory, pointer],
        [ALLOCATE, bytes(48, { 12: 0x80 }), pointer],
        [CONTROL, sizes(0x20801303), pointer],
        [CONTROL, sizes(0x20801301), pointer],
        [CONTROL, sizes(0x20801301), words(5, 0, 0, 0), pointer],
      ]),
      [CONTROL, sizes(0x20801303, 4), words(1000, 8, 2 ** 30)],
      [0xc038462b, bytes(56, { 12: 0x40 }), bytes(128, { 64: BigInt(9 * GiB) })],
      [0xc004462b, bytes(4)],
      [0xc008464a, bytes(8)],
      [0xc0304699, memory],
      [0x4030462b, memory],
      [0x4600, bytes(4)],
    ];
    const job = limitedJob(GiB);
    const [limited, plain] = [caller(job.env), caller({})];
    for (const call of calls) {
      expect(await limited.call(...call), JSON.stringify(call)).toEqual({ ...(await plain.call(...call)), reached: 1 });
    }
    expect(job.count.read()).toMatchObject({ cards: [], refused: null });
  });

  test('it leaves the count alone until the driver is asked for memory or sizes', async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    const mapped = () => readFileSync(`/proc/${a.pid}/maps`, 'utf8').includes(job.count.path);
    await a.sizes({ from: 'libnvidia-ml.so.1' });
    expect(mapped()).toBe(false);
    await a.take(MiB);
    expect(mapped()).toBe(true);
  });
});

onLinux('the processes of a job', () => {
  test('share one limit, and a killed one leaves its room to the others and its memory out of the peak', async () => {
    const job = limitedJob(GiB);
    const [a, b] = [await job.start(), await job.start()];
    await a.take(300 * MiB);
    expect([await b.take(710 * MiB), await b.take(100 * MiB)]).toEqual([null, TAKEN]);
    await end(a);
    expect(job.used()).toBe(100 * MiB);
    await b.take(200 * MiB);
    expect(job.count.read().cards[0].peakBytes).toBe(400 * MiB);
    expect(await b.take(700 * MiB)).toEqual(TAKEN);
  });

  test('of several that race for room for one, one gets it', async () => {
    const job = limitedJob(GiB);
    const racers = await Promise.all([job.start(), job.start(), job.start(), job.start()]);
    for (let round = 0; round < 200; round++) {
      const handles = await Promise.all(racers.map((racer) => racer.take(600 * MiB)));
      expect(handles.filter(Boolean)).toHaveLength(1);
      await racers[handles.findIndex(Boolean)].free(handles.find(Boolean));
    }
  });

  test('one that is stopped inside the driver keeps its claim, and holds up nobody', async () => {
    const job = limitedJob(GiB);
    const [a, b] = [await job.start(), await job.start()];
    await a.step('stall');
    a.take(600 * MiB).catch(() => {});
    await expect
      .poll(() => job.count.read().cards)
      .toMatchObject([{ usedBytes: 0, chargedBytes: 600 * MiB + OVERHEAD }]);
    expect([await b.take(100 * MiB), await b.take(600 * MiB)]).toEqual([TAKEN, null]);
    await end(a);
    expect(await b.take(600 * MiB)).toEqual(TAKEN);
  });

  test("a forked child has a share of its own, and does not keep its parent's", async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    const parents = await a.take(600 * MiB);
    await fork(a);
    await a.free(parents);
    expect([await a.take(600 * MiB), await a.take(100 * MiB)]).toEqual([null, TAKEN]);
    expect(job.used()).toBe(700 * MiB);
    await end(a);
    expect(job.used()).toBe(100 * MiB);
  });

  test("a child's end leaves its parent's share", async () => {
    const job = limitedJob(GiB);
    const a = await job.start();
    await a.take(600 * MiB);
    const childPid = await fork(a);
    await a.take(100 * MiB);
    process.kill(childPid, 'SIGKILL');
    await expect.poll(job.used).toBe(600 * MiB);
  });

  test('a share ends with an exec, and not with closed descriptors or a cleared environment', async () => {
    const job = limitedJob(GiB);
    const [a, b] = [await job.start(), await job.start()];
    await b.step('clearenv');
    await a.take(600 * MiB);
    await a.step('closefds');
    expect(await b.take(600 * MiB)).toBeNull();
    await a.step('exec');
    expect(job.used()).toBe(0);
    expect(await b.take(600 * MiB)).toEqual(TAKEN);
  });

  test('a job under a job is held by both', async () => {
    const outer = limitedJob(GiB);
    const inner = limitedJob(600 * MiB, outer.env);
    const [a, b] = [await outer.start(), await inner.start()];
    expect([await b.take(700 * MiB), await b.take(200 * MiB), await a.take(700 * MiB)]).toEqual([null, TAKEN, TAKEN]);
    expect(await b.sizes()).toEqual({ totalBytes: 600 * MiB, freeBytes: 124 * MiB - 2 * OVERHEAD });
    expect(await b.take(200 * MiB)).toBeNull();
    expect(inner.count.read()).toMatchObject({
      cards: [{ chargedBytes: 200 * MiB + OVERHEAD }],
      refused: { times: 1 },
    });
    expect(outer.count.read()).toMatchObject({ cards: [{ usedBytes: 900 * MiB }], refused: { times: 1 } });
  });

  test.for([
    ['is gone', (path) => rmSync(path)],
    ['is cut short', (path) => writeFileSync(path, 'x')],
    ['has another version', (path) => writeFileSync(path, readFileSync(path).fill(1, 8, 9))],
  ])('where the count %s, a process is still held to the limit by itself', async ([, spoil]) => {
    const job = limitedJob(GiB);
    spoil(job.count.path);
    const a = await job.start();
    expect([await a.take(600 * MiB), await a.take(600 * MiB)]).toEqual([TAKEN, null]);
  });

  test('one that is out of descriptors gets no memory, rather than memory that nobody counts', async () => {
    const a = await limitedJob(GiB).start();
    await a.step('nofds');
    expect(await a.take(MiB)).toBeNull();
  });
});
