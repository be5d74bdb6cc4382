// The keeper's own minute, which no test can hurry.
import { expect, onTestFinished, test } from 'vitest';
import { trySignal } from '../../dist/process/index.js';
import { host } from '../leases/support/host.mjs';
import { quoted, run, worker } from '../leases/support/jobs.mjs';

test('the keeper lets go of an idle process that has inherited the lock, and not of one on the GPU', async () => {
  const { pool, leases } = await host();
  const server = worker('4G');
  await run(['--vram', '4G', '--label', 'server'], ['sh', '-c', `${quoted(server.command)} >/dev/null 2>&1 &`]).ended;
  await server.started();
  await server.load();
  const { stdout } = await run(['--vram', '16G'], ['sh', '-c', 'sleep 600 >&- 2>&- & echo $!']).ended;
  onTestFinished(() => void trySignal(Number(stdout), 'SIGKILL'));
  await leases().toEqual(['server', 'sh']);
  await pool.acquire({ vram: '16G', label: 'next' });
  await leases().toEqual(['server', 'next']);
  expect(trySignal(Number(stdout), 0)).toBe(true);
});
