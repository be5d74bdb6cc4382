// What takes real time between processes, and so is left to the slow suite. Both tests only wait.
import { setTimeout as sleep } from 'node:timers/promises';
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

test('a job that caught a Ctrl-C and went on is queued again when it is preempted later', async () => {
  const { pool } = await host();
  const code = "process.on('SIGINT', () => console.log('caught')); console.log('up'); process.stdin.resume()";
  const wrapper = run(['--vram', '20G', '--preemptible'], [process.execPath, '-e', code], { detached: true });
  await wrapper.says('up\n');
  process.kill(-wrapper.pid, 'SIGINT');
  await wrapper.says('caught');
  await sleep(10_500);
  await pool.use({ vram: '20G', priority: 1 }, () => {});
  await wrapper.says('up\ncaught\nup\n');
  wrapper.stdin.end();
  expect((await wrapper.ended).status).toBe(0);
});
