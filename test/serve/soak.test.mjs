import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { job, json, model, post, serve, standIn } from './support/serve.mjs';

const REQUESTS = 2000;
const CLIENTS = 40;
/** A request that takes this long has hung. */
const HUNG_MS = 60_000;

test('2,000 requests among killed servers, vanishing clients and jobs: no job is lost, and no request hangs', async () => {
  const { leases, waiters, pool } = await host();
  const [ollama, comfyui] = await Promise.all([standIn('ollama'), standIn('comfyui')]);
  const servers = {
    a: model('9G'),
    b: model('9G', { concurrency: 2 }),
    c: model('5G'),
    ollama: { kind: 'ollama', url: ollama.url, vram: '13G' },
    images: { kind: 'comfyui', url: comfyui.url, vram: '11G', listen: 0 },
  };
  const front = await serve({ servers });
  const outcomes = {};
  const killed = new Set();
  const jobs = [];

  async function send(index) {
    // The model changes every 100 requests, with a stray request for another now and then.
    const name = ['a', 'b', 'tiny', 'c', 'images'][(Math.floor(index / 100) + Number(index % 23 === 0)) % 5];
    const vanishes = index % 11 === 0;
    const signal = AbortSignal.timeout(vanishes ? index % 30 : HUNG_MS);
    const url = name === 'images' ? `${front.urlOf(name)}/prompt` : `${front.url}/v1/completions`;
    try {
      const answer = await post(url, { model: name, prompt: 'hi', act: 'stream', ms: index % 10 }, { signal });
      const text = await answer.text();
      if (answer.ok && /\[DONE\]\n\n$|"done":true|prompt_id/.test(text)) return 'answered';
      // Only the servers that we start are killed.
      return name.length === 1 && /"code":"(server|load)_failed"/.test(text) ? 'told of a kill' : `${name}: ${text}`;
    } catch (error) {
      return vanishes ? 'vanished' : `${name}: ${error.message}`;
    }
  }

  async function killAServer() {
    const [pid] = (await pool.status()).leases.flatMap(({ label, attachedPids }) =>
      label === 'job' ? [] : attachedPids,
    );
    try {
      if (pid && process.kill(pid, 'SIGKILL')) killed.add(pid);
    } catch {} // it has just been unloaded
  }

  let next = 0;
  const client = async () => {
    while (next < REQUESTS) {
      const index = next++;
      if (index % 250 === 125) jobs.push(job(index % 500 === 125 ? '20G' : '8G').ended);
      if (index % 100 === 70) await sleep(20).then(killAServer);
      const outcome = await send(index);
      outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
    }
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
  console.log(outcomes, `${killed.size} servers killed`);

  expect(Object.keys(outcomes).sort()).toEqual(['answered', 'told of a kill', 'vanished']);
  expect(outcomes.answered).toBeGreaterThan(0.7 * REQUESTS);
  expect(await Promise.all(jobs)).toMatchObject(Array(8).fill({ status: 0, stdout: 'ran\n' }));
  expect(await json(`${comfyui.url}/test/seen`)).toMatchObject({ failed: 0 });
  await expect.poll(front.models).toMatchObject(Array(5).fill({ inUse: 0, waiting: 0 }));
  await waiters().toEqual([]);
  front.kill('SIGTERM');
  expect(await front.ended).toMatchObject({ status: 0, stderr: expect.not.stringMatching(/Warning|a request failed/) });
  await leases().toEqual([]);
}, 300_000);
