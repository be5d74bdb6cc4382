// Models whose memory the driver lists under a process that the cache did not start.
import { expect, test } from 'vitest';
import { jobArgs } from '../leases/support/host.mjs';
import { node } from '../support/children.mjs';
import { cacheOn, GiB, isRunning, server } from './support/cache.mjs';

async function otherProgram(size) {
  const program = node(jobArgs(size)[1]);
  await program.says(/allocated/);
  return program;
}

const availableGiB = async (pool) => (await pool.measureRoom()).rooms[0].availableBytes / GiB;

test("an external model's memory counts once beside an outsider's, and it gives way", async () => {
  const { cache, pool } = await cacheOn('24G');
  await otherProgram('3G');
  cache.define('ollama', { vram: '14G', external: true, load: () => ({}), unload: ({ runner }) => runner.kill() });
  await cache.use('ollama', async (model) => {
    expect(await availableGiB(pool)).toBe(7);
    model.runner = await otherProgram('10G');
    expect(await availableGiB(pool)).toBe(7);
  });
  await pool.use({ vram: '21G' }, () => expect(cache.status()[0].state).toBe('unloaded'));
});

test('what an external model keeps after a failed unload is not taken for a neighbour that has not loaded yet', async () => {
  const { cache, pool } = await cacheOn('24G');
  const unload = () => Promise.reject(new Error('no answer'));
  cache.define('stuck', { vram: '8G', external: true, load: () => otherProgram('8G'), unload });
  cache.define('empty', { vram: '8G', external: true, load() {}, unload() {} });
  for (const name of ['stuck', 'empty']) await cache.warm(name);
  await expect(cache.unload('stuck')).rejects.toMatchObject({ code: 'UNLOAD_FAILED' });
  expect(await availableGiB(pool)).toBe(8);
});

test('stop ends a server that signals do not reach, and its memory counts once', async () => {
  const { cache, pool, touch } = await cacheOn('24G');

  const ports = [];
  const stop = ({ port }) => {
    ports.push(port);
    return [process.execPath, '-e', 'fetch(process.argv[1]).catch(() => {})', `http://127.0.0.1:${port}/crash`];
  };
  // The command only stands by, as `docker run` does, and the real server is another's child.
  cache.define('boxed', {
    vram: '16G',
    command: process.execPath,
    args: () => ['-e', 'setInterval(() => {}, 1e6)'],
    stop,
  });
  const call = touch('boxed');
  await expect.poll(() => cache.status()[0].state).toBe('loading');
  const container = node(
    `process.argv = ${JSON.stringify(['', ...server('', { size: '12G' }).args({ port: ports[0] })])}; require(process.argv[1])`,
  );
  const { pid } = await call;
  expect(await availableGiB(pool)).toBe(8);
  await pool.use({ vram: '24G' }, () => expect([pid, container.pid].filter(isRunning)).toEqual([]));
});

test('a stop command that fails is reported, and one that is missing keeps the server from starting', async () => {
  const { cache, touch, leases } = await cacheOn('24G');
  const stop = [process.execPath, '-e', 'console.error("no such container"); process.exit(3)'];
  cache.define('a', server('4G', {}, { stop }));
  cache.define('b', server('4G', {}, { stop: ['no-such-docker', 'stop'] }));
  const { pid } = await touch('a');
  await expect(cache.unload('a')).rejects.toThrow('its stop command exited with status 3. no such container');
  expect(isRunning(pid)).toBe(false);
  await expect(touch('b')).rejects.toThrow('cannot start "no-such-docker"');
  expect(() => cache.define('c', server('4G', {}, { stop: 'docker stop chat' }))).toThrow('definition.stop');
  await leases().toEqual([]);
});
