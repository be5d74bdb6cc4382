// Redis clients and servers other than ioredis on one node.
import { createValkeyGlideClient } from 'bullmq';
import { Cluster } from 'ioredis';
import { expect, test } from 'vitest';
import { GpuQueue } from '../../dist/bullmq/index.js';
import { fleet, NAME } from './support/fleet.mjs';

test.runIf(process.platform === 'linux')(
  'on Valkey Glide, a worker is woken for every kind of work',
  async (context) => {
    const { queue, worker, redis, client, finished } = await fleet(context);
    const { GlideClient } = await import('@valkey/valkey-glide');
    const glide = await GlideClient.createClient({ addresses: [redis.connection] });
    const desk = await worker('desk', '8G', undefined, { connection: createValkeyGlideClient(glide) });
    // A new class, the same class, and a delayed job. The worker's own poll comes only after an hour.
    for (const options of [{ vram: '1G' }, { vram: '1G' }, { vram: '1G', delay: 50 }]) {
      await expect.poll(() => client.client('LIST')).toMatch(/flags=b .*cmd=xread/);
      expect((await finished(await queue.add('job', {}, options))).returnvalue).toBe('desk');
    }
    await desk.close();
    glide.close();
  },
);

test('Redis Cluster asks for a prefix in braces, and works with one', async (context) => {
  const { queue, worker, client, redis, errors } = await fleet(context, { cluster: true });
  await client.cluster('ADDSLOTSRANGE', 0, 16383);
  await expect.poll(() => client.cluster('INFO')).toContain('cluster_state:ok');
  const connection = new Cluster([redis.connection]);
  const [plain, tagged] = [{}, { prefix: '{jobs}' }].map(
    (options) => new GpuQueue(NAME, { connection, simulated: true, ...options }),
  );

  const refusal = { code: 'INVALID_OPTION', message: expect.stringContaining("such as prefix: '{jobs}'") };
  await expect(queue.add('job', {})).rejects.toMatchObject(refusal);
  await expect(plain.add('job', {})).rejects.toMatchObject(refusal);
  await expect(worker('desk', '8G', undefined, { connection })).rejects.toMatchObject(refusal);
  expect(errors.splice(0)).toMatchObject([refusal]);

  const desk = await worker('desk', '8G', undefined, { connection, prefix: '{jobs}' });
  const { id } = await tagged.add('job', {}, { vram: '1G' });
  await expect.poll(() => tagged.getJob(id)).toMatchObject({ returnvalue: 'desk' });
  await Promise.all([desk.close(), plain.close(), tagged.close()]);
  connection.disconnect();
});
