// test/slow.config.mjs runs the fleet's tests again on other versions of BullMQ. This shows that it really does.
import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { node } from '../support/children.mjs';
import { fleet, heldJobs } from './support/fleet.mjs';

const { version } = createRequire(import.meta.url)(`${process.env.VRAMKIT_TEST_BULLMQ ?? 'bullmq'}/package.json`);

test(`a fleet on BullMQ ${version} keeps two connections for a worker, however many classes it has`, async (context) => {
  const { queue, worker, client } = await fleet(context);
  const jobs = heldJobs();
  await worker('desk', '24G', jobs.processor, { concurrency: 3 });
  for (const vram of ['1G', '2G', '3G']) await queue.add(vram, {}, { vram });
  await jobs.haveStarted('1G', '2G', '3G');
  // The other two are the queue's and this test's.
  await expect.poll(async () => (await client.client('LIST')).trim().split('\n')).toHaveLength(4);

  expect(await (await queue.queues())[0].getVersion()).toBe(`bullmq:${version}`);
  expect((await node(`console.log(require('bullmq/package.json').version)`).ended).stdout).toBe(`${version}\n`);
});
