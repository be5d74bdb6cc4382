import { expect, onTestFinished, test, vi } from 'vitest';
import { fleet } from './support/fleet.mjs';

const refusal = (code, words) => ({ code, message: expect.stringContaining(words) });

function setEnvironment(variables) {
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
  onTestFinished(() => vi.unstubAllEnvs());
}

test.for([
  ['simulated', { vram: '8G' }],
  ['simulated', {}],
  ['real', { vram: '8G' }],
  ['real', {}],
])('a %s worker passes over a job of %j for the other kind', async ([kind, needs], context) => {
  const { openQueue, worker, cards, realCards, finished } = await fleet(context);
  const simulated = kind === 'simulated';
  const [ownCards, otherCards] = simulated ? [cards, realCards] : [realCards, cards];
  const foreign = await openQueue({ simulated: !simulated }).add('job', {}, { ...needs, priority: 1 });
  const own = await openQueue({ simulated }).add('job', {}, needs);

  await worker('first', ownCards('24G'));
  expect((await finished(own)).returnvalue).toBe('first');
  expect(await foreign.getState()).toBe('prioritized');
  await worker('second', otherCards('24G'));
  expect((await finished(foreign)).returnvalue).toBe('second');
});

test('a queue that knows only workers of the other kind refuses a job, with the remedy', async (context) => {
  const { queue, openQueue, worker, realCards } = await fleet(context);
  await (await worker('laptop', '24G')).close();
  await expect(openQueue().add('job', {})).rejects.toMatchObject(
    refusal('UNSCHEDULABLE', 'give the queue simulated: true. Known hosts: laptop.'),
  );
  await queue.forgetWorker('laptop');
  await worker('rack', realCards('24G'));
  await expect(queue.add('job', {})).rejects.toMatchObject(
    refusal('UNSCHEDULABLE', 'give the queue simulated: false. Known hosts: rack.'),
  );
});

test('a simulation on a host neither stands in for its real worker nor replaces it', async (context) => {
  const { queue, openQueue, worker, realCards } = await fleet(context);
  await (await worker('desk', realCards('8G'))).close();
  await worker('desk', '80G');
  const real = openQueue();
  await expect(real.add('job', {}, { vram: '40G' })).rejects.toMatchObject(refusal('UNSCHEDULABLE', 'has 8 GiB'));
  expect((await real.add('job', {}, { vram: '4G' })).warning.message).toContain('desk is offline');
  await queue.forgetWorker('desk');
  expect(await queue.workers()).toMatchObject([{ simulated: true, online: true }]);
});

test('VRAMKIT_SIMULATE makes a queue simulated, which it says while no worker is known', async (context) => {
  const { openQueue, worker, cards, finished, warnings } = await fleet(context);
  const gpus = cards('24G');
  setEnvironment(gpus.env);
  const real = await openQueue({ simulated: false }).add('job', {});
  expect(warnings).toEqual([]);
  const job = await openQueue().add('job', {});
  expect(warnings).toEqual([refusal('SIMULATED', 'waits for a worker on simulated cards')]);
  await worker('desk', gpus);
  expect((await finished(job)).returnvalue).toBe('desk');
  expect(await real.getState()).toBe('prioritized');
});

test('a simulated worker whose cards are all hidden is still simulated', async (context) => {
  const { queue, worker, cards } = await fleet(context);
  setEnvironment({ ...cards('24G').env, CUDA_VISIBLE_DEVICES: '-1' });
  await worker('desk', {});
  expect(await queue.workers()).toMatchObject([{ gpu: false, simulated: true }]);
});

test('a real worker does not take up simulated cards that appear later', async (context) => {
  const { queue, worker, cards } = await fleet(context);
  let probe = { snapshot: async () => ({ source: 'none', simulated: false, devices: [], warnings: [] }) };
  await worker('nas', { probe: { snapshot: (options) => probe.snapshot(options) } }, undefined, { heartbeatMs: 50 });
  probe = cards('24G').probe;
  await expect
    .poll(() => queue.workers())
    .toMatchObject([{ gpu: false, simulated: false, warnings: [refusal('SOURCE_UNAVAILABLE', 'cannot change')] }]);
});

test('a job is not taken for the twin of one of the other kind', async (context) => {
  const { queue, openQueue } = await fleet(context);
  await queue.add('rehearsal', {}, { jobId: 'talk' });
  await expect(openQueue().add('job', {}, { jobId: 'talk' })).rejects.toMatchObject(
    refusal('INVALID_OPTION', '"talk" belongs to a job for simulated workers'),
  );
});
