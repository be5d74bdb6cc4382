import { spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { ROOT } from '../support/children.mjs';
import { fleet } from './support/fleet.mjs';

test.runIf(process.platform === 'linux').for([
  [{}, {}, false],
  [{ limit: true }, {}, true],
  [{}, { limit: true }, true],
])(
  'with a worker of %j and a job of %j, a greedy program is refused: %s',
  async ([ofWorker, ofJob, refused], context) => {
    const { queue, worker, cards, finished } = await fleet(context);
    const gpus = cards('24G');
    const processor = (_, lease) => {
      const env = { ...process.env, ...gpus.env, ...lease.env };
      return spawnSync(process.execPath, ['-e', "require('vramkit/testing').allocate('6G')"], { env, cwd: ROOT })
        .status;
    };
    await worker('desk', gpus, processor, ofWorker);
    const { returnvalue } = await finished(await queue.add('job', {}, { vram: '4G', ...ofJob }));
    expect(returnvalue).toBe(refused ? 1 : 0);
    // One that needs no GPU still runs, and is shown none.
    expect(await finished(await queue.add('no GPU', {}, ofJob))).toMatchObject({ returnvalue: 1 });
  },
);
