import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { ModelCache } from '../../dist/models/index.js';
import { scratch } from '../support/scratch.mjs';
import { cacheOn, GiB, server } from './support/cache.mjs';

/** A tenth more than 10 GiB. */
const LEARNT = 11 * GiB;
const reserved = (_, lease) => lease.vramBytes;

test("'auto' has a card to itself until its first call has ended, and then shares it", async () => {
  const { cache, define, touch, statusOf, events } = await cacheOn('24G');
  vi.stubEnv('VRAMKIT_HISTORY', 'off');
  define('a', 'auto', { takes: '10G', pinned: true });
  define('b', '8G');
  expect(await cache.use('a', reserved)).toBe(0);
  await touch('b');
  expect(events).toEqual(['+a', '+b']);
  expect(statusOf('a').vramBytes).toBe(LEARNT);
  await cache.unload('a');
  expect(await cache.use('a', reserved)).toBe(LEARNT);
});

test("'auto' counts the scratch memory of the first call", async () => {
  const { cache, define, gpus } = await cacheOn('24G');
  define('a', 'auto', { takes: '6G' });
  await cache.use('a', async () => {
    const memory = gpus.allocate('4G');
    await sleep(1000);
    memory.free();
  });
  await cache.unload('a');
  expect(await cache.use('a', reserved)).toBe(LEARNT);
});

test("a server's size is known to the next service, though the first never unloaded it", async () => {
  const { cache, touch, statusOf, pool } = await cacheOn('24G');
  vi.stubEnv('VRAMKIT_HISTORY', join(scratch(), 'history.jsonl'));
  cache.define('a', server('auto', { size: '10G' }));
  await touch('a');
  await expect.poll(() => statusOf('a').vramBytes).toBe(LEARNT);
  const next = new ModelCache({ pool }).define('a', server('auto', { size: '10G' }));
  expect(await next.use('a', reserved).finally(() => next.close())).toBe(LEARNT);
});

test('a model that all but fills the card, or cannot be measured, keeps a card to itself', async () => {
  const { cache, define, touch, warnings } = await cacheOn('24G');
  define('huge', 'auto', { takes: '23G' });
  cache.define('unseen', { vram: 'auto', load() {}, unload() {} });
  for (const name of ['huge', 'unseen']) {
    await touch(name);
    await cache.unload(name);
    expect(await cache.use(name, reserved)).toBe(0);
  }
  expect(warnings[0]).toMatchObject({ code: 'PEAK_UNKNOWN', message: expect.stringContaining('"unseen"') });
});
