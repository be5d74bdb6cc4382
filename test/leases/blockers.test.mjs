// A wait explains itself: the time-out and `status` name what is in the way.
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { renderStatus } from '../../dist/cli/status/render.js';
import { fakeProbe, poolOf, waiting } from './support/cards.mjs';
import { client, host } from './support/host.mjs';
import { run, worker } from './support/jobs.mjs';

const refusal = (pool, request) => pool.acquire({ ...request, timeoutMs: 0 }).catch(({ message }) => message);
const page = (status) => renderStatus(status, Date.now(), (_, text) => text).replace(/\s+/g, ' ');

/** The time-out's message and the status page, for a request that cannot start. */
async function explanations(pool, request) {
  const message = await refusal(pool, request);
  await waiting(pool, request);
  return [message, page(await pool.status())];
}

test('a program without a lease is named by its pid', async () => {
  const probe = fakeProbe(24);
  probe.setUsed(0, 12, { [process.ppid]: 12 });
  for (const text of await explanations(await poolOf({ probe }), { vram: '20G' })) {
    expect(text).toContain(`In its way: pid ${process.ppid}, which has 12 GiB and no lease`);
    expect(text).not.toContain('Wait longer');
  }
});

test.for([
  [{ resident: true }, 'which is resident and will not end'],
  [{ priority: 3, onEvict() {} }, 'which has the higher priority 3'],
])('a lease of %j is named as one %s', async ([terms, words]) => {
  const pool = await poolOf({ probe: fakeProbe(24) });
  await pool.acquire({ vram: '12G', label: 'server', ...terms });
  for (const text of await explanations(pool, { vram: '20G' })) {
    expect(text).toMatch(new RegExp(`In its way: "server" \\(.*\\), ${words}`));
    expect(text).not.toContain('Wait longer');
  }
});

test('nothing is blamed where the end of an ordinary job would do', async () => {
  const pool = await poolOf({ probe: fakeProbe(24) });
  await pool.acquire({ vram: '2G', resident: true });
  await pool.acquire({ vram: '12G' });
  const message = await refusal(pool, { vram: '20G' });
  expect(message).toContain('Wait longer');
  expect(message).not.toContain('In its way');
});

test('a waiter that the card is kept for is named with its higher priority', async () => {
  const pool = await poolOf({ probe: fakeProbe(24), backfillMs: 0 });
  await pool.acquire({ vram: '12G' });
  await waiting(pool, { vram: '20G', priority: 7, label: 'urgent' });
  expect(await refusal(pool, { vram: '1G' })).toMatch(/kept for "urgent" \(.*\), which has the higher priority 7/);
});

test.runIf(process.platform === 'linux')('a suspended holder is named so, and a keeper is not', async () => {
  const { pool } = await host();
  const job = worker('1G');
  const wrapper = run(['--vram', '2G', '--label', 'kept'], job.command);
  await job.started();
  await expect.poll(async () => (await pool.status()).leases[0].attachedPids).toHaveLength(1);
  wrapper.kill('SIGKILL');
  const holder = client({ vram: '12G', label: 'stopped' });
  await holder.says('held');
  await sleep(1000); // so that the keeper's holder has been silent for longer than this one
  holder.kill('SIGSTOP');
  onTestFinished(() => void holder.kill('SIGCONT'));
  const suspended = async () => (await pool.status()).leases.map((lease) => [lease.label, lease.suspended]);
  await expect.poll(suspended).toEqual([
    ['kept', false],
    ['stopped', true],
  ]);
  for (const text of await explanations(pool, { vram: '20G' }))
    expect(text).toMatch(/In its way: "stopped" \([^)]*\), whose holder is suspended/);
  const [{ attachedPids }] = (await pool.status()).leases;
  await expect(pool.acquire({ vram: '20G', timeoutMs: 0 })).rejects.toThrow(`pid ${attachedPids[0]}) has held 2 GiB`);
});

test('status says for which processes a lease goes on after its command', async () => {
  const pool = await poolOf({ probe: fakeProbe(24) });
  await pool.acquire({ vram: '2G' });
  const status = await pool.status();
  expect(status.leases).toMatchObject([{ leftBehind: false }]);
  Object.assign(status.leases[0], { leftBehind: true, attachedPids: [process.pid, 2 ** 30, process.ppid] });
  expect(page(status)).toContain(
    `its command has ended, and the lease goes on for pids ${process.pid}, ${process.ppid}`,
  );
});
