// Each file in stored/ holds the keys that a release left in Redis, as the commands that make them. The release had
// announced one real worker and queued three jobs.
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { fleet, GiB } from './support/fleet.mjs';

test.for(['0.1.0', '0.2.0'])('jobs queued by %s run, and only on a real worker', async (version, context) => {
  const { client, queue, openQueue, worker, realCards, finished, warnings } = await fleet(context);
  const commands = readFileSync(new URL(`stored/${version}.jsonl`, import.meta.url), 'utf8');
  for (const command of commands.trim().split('\n')) await client.call(...JSON.parse(command));
  // The delayed job must be due, whatever this machine's clock says.
  await client.zadd((await queue.getJob('shard-1')).toKey('delayed'), 4096, 'shard-1');
  expect(await queue.workers()).toMatchObject([{ host: 'desk', online: false, totalVramBytes: 24 * GiB }]);

  await worker('laptop', '24G', undefined, { aliases: ['big'] });
  await finished(await queue.add('rehearsal', {}, { priority: -5 }));
  expect(await queue.getJobCounts('waiting', 'delayed')).toEqual({ waiting: 2, delayed: 1 });

  // Such a worker did not report how much RAM it has in all, so it is not ruled out.
  const real = openQueue();
  await (await real.add('job', {}, { ram: '64000G' })).remove();
  // The same needs still make the same class, so a release's workers can share the fleet.
  const later = await real.add('later', {}, { vram: '2G', ram: '64M', cpus: 0.5, priority: -2 });
  expect(later.queueName).toBe((await real.getJob('1')).queueName);

  const ran = [];
  const processor = ({ name, data }, { vramBytes }) => ran.push([name, data, vramBytes]);
  await worker('desk', realCards('24G'), processor, { aliases: ['big'], margins: { ram: 0 } });
  await finished(later);
  expect(ran).toEqual([
    ['transcribe', { file: 'talk.wav' }, 8 * GiB],
    ['embed', { text: 'first in' }, 2 * GiB],
    ['index', { shard: 1 }, 0],
    ['later', {}, 2 * GiB],
  ]);
  expect((await real.getJob('2')).opts).toMatchObject({ attempts: 2, timeoutMs: 600_000 });
  expect(warnings.map(({ code }) => code)).toEqual(['busy']);
});
