// What a lease can lend to those nested in it.
import { expect, test, vi } from 'vitest';
import { admits, GiB, poolOf } from './support/cards.mjs';
import { client, host } from './support/host.mjs';

/** From now on this process asks as one of the lease's job would. */
function enter({ env }) {
  for (const name of ['VRAMKIT_LEASE', 'VRAMKIT_OUTER_LEASES']) vi.stubEnv(name, env[name]);
  return poolOf({});
}

test('when the middle one of three ends, the innermost stays within the outermost', async () => {
  const { pool } = await host();
  const outer = await pool.acquire({ vram: '20G' });
  const middle = await (await enter(outer)).acquire({ vram: '16G' });
  const withinMiddle = await enter(middle);
  await withinMiddle.acquire({ vram: '12G' });
  await middle.release();
  expect([await admits(withinMiddle, { vram: '8G' }), await admits(await enter(outer), { vram: '9G' })]).toEqual([
    true,
    false,
  ]);
  expect((await pool.status()).leases.map(({ parentId }) => parentId)).toEqual([null, outer.id]);
});

test('a lease with no size does not lend what it is using', async () => {
  const { pool, gpus } = await host();
  const parent = await pool.acquire();
  gpus.allocate('18G');
  await client({ vram: '6G' }, { env: parent.env }).says('held');
  await client({ vram: '1G' }, { env: parent.env }).says('waiting');
});

test('after markAllocated it lends only what the card has, and that is held back', async () => {
  const { pool } = await host();
  const parent = await pool.acquire({ vram: '16G' });
  await parent.markAllocated();
  await pool.acquire({ vram: '14G' });
  await client({ vram: '8G' }, { env: parent.env }).says('held');
  await client({ vram: '4G' }, { env: parent.env }).says('waiting');
  expect([(await pool.status()).leases[0].devices[0].heldBackBytes, await admits(pool, { vram: '3G' })]).toEqual([
    8 * GiB,
    false,
  ]);
});
