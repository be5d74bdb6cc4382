import { expect, onTestFinished, test, vi } from 'vitest';
import { awaitUnhealthy } from '../../dist/models/health-watch.js';
import { systemClock } from '../../dist/process/index.js';
import { cacheOn, isRunning, server } from './support/cache.mjs';

const ANSWERS = { '.': null, x: { message: '503', isSilent: false }, _: { message: 'silent', isSilent: true } };

test.for([
  ['xxx.', false, '503'],
  ['xxx.', true, '503'],
  ['xx.xx.', false, null],
  ['___.', false, 'silent'],
  ['______', true, null],
])('after the checks %s, and working: %s, the verdict is %s', async ([checks, working, expected]) => {
  const answers = [...checks];
  const watched = {
    checkHealth: async () => ANSWERS[answers.shift()],
    isWorking: () => working,
    isLoaded: () => answers.length > 0,
  };
  expect(await awaitUnhealthy(watched, { sleep: async () => {} })).toBe(expected);
});

test('a server that lives on but fails its health check is started anew', async () => {
  const { sleep } = systemClock;
  const hurried = vi.spyOn(systemClock, 'sleep').mockImplementation((ms, options) => sleep(ms / 100, options));
  onTestFinished(() => hurried.mockRestore());
  const { cache, touch, warnings } = await cacheOn('24G');
  cache.define('a', server('4G'));
  const unloaded = new Promise((resolve) => cache.once('unload', resolve));
  const first = await touch('a');
  await fetch(`${first.url}/break`);
  expect(await unloaded).toEqual({ name: 'a', reason: 'unhealthy' });
  expect(isRunning(first.pid)).toBe(false);
  expect(warnings).toEqual([{ code: 'SERVER_UNHEALTHY', message: expect.stringContaining('answers with status 503') }]);
  expect((await fetch((await touch('a')).url)).status).toBe(200);
});
