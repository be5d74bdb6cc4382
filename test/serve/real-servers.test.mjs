// conda-forge's CPU builds of llama-server and Ollama, on generated models. The cards are simulated.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { start, vramkit } from '../support/children.mjs';
import { writeModel } from '../support/gguf.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { job, json, post, serve, serveWith } from './support/serve.mjs';

const messages = [{ role: 'user', content: 'Hello' }];

test('the openai client lists, chats, streams and embeds through llama-server', async (context) => {
  needProgram(context, 'llama-server', "conda-forge's llama.cpp");
  const { leases } = await host('1G'); // each model is allowed 620 MiB for its CUDA context
  const folder = scratch();
  const files = [writeModel(folder, { name: 'alpha' }), writeModel(folder, { name: 'beta', parts: 2 })];
  const { client } = await serveWith([...files, '--', '-c', '512', '-t', '1', '--embeddings', '--pooling', 'mean']);
  const fixed = { messages, max_tokens: 8, ignore_eos: true };

  expect((await client.models.list()).data.map(({ id }) => id)).toEqual(['alpha', 'beta']);
  const chat = (model) => client.chat.completions.create({ model, ...fixed });
  expect(await chat('alpha')).toMatchObject({ model: 'alpha', usage: { completion_tokens: 8 } });
  await leases().toEqual(['alpha']);

  for (let round = 0; round < 5; round++) {
    const events = [];
    for await (const event of await client.chat.completions.create({ model: 'beta', stream: true, ...fixed }))
      events.push(event);
    expect(events.at(-1)).toMatchObject({ model: 'beta', choices: [{ finish_reason: 'length' }] });
  }
  await leases().toEqual(['beta']);

  const { data } = await client.embeddings.create({ model: 'beta', input: ['one', 'two'] });
  expect(data.map(({ embedding }) => embedding.length)).toEqual([64, 64]);
  const names = ['alpha', 'beta', 'alpha', 'beta', 'alpha', 'beta'];
  expect((await Promise.all(names.map(chat))).map(({ model }) => model)).toEqual(names);

  const refusal = async (...args) => (await vramkit(['serve', '--check', ...args]).ended).stderr;
  expect(await refusal(files[0], files[0])).toContain('two models are named "alpha"');
  expect(await refusal(files[0], '--', '--port', '1')).toContain('leave out --port');
  expect(await refusal('--', files[0])).toContain('need a GGUF file before it');
});

async function startOllama(context) {
  const program = needProgram(context, 'ollama', "conda-forge's ollama");
  const home = scratch();
  const holder = createServer().listen(0, '127.0.0.1');
  await once(holder, 'listening');
  const url = `http://127.0.0.1:${holder.address().port}`;
  await once(holder.close(), 'close');
  const env = { HOME: home, OLLAMA_MODELS: join(home, 'models'), OLLAMA_HOST: url, OLLAMA_NO_CLOUD: '1' };
  const server = start(program, ['serve'], { env });
  // SIGKILL would leave its runner behind.
  onTestFinished(() => server.kill('SIGTERM') && server.ended);
  await expect.poll(() => json(`${url}/api/version`)).toHaveProperty('version');
  writeModel(home, { name: 'tiny', context: 4096 });
  writeFileSync(join(home, 'Modelfile'), 'FROM ./tiny.gguf\nPARAMETER num_thread 1\n');
  const cli = (host, ...args) => start(program, args, { cwd: home, env: { ...env, OLLAMA_HOST: host } }).ended;
  return { url, cli };
}

test('Ollama finishes a stream, unloads for a job, and serves again', async (context) => {
  const { url, cli } = await startOllama(context);
  const { leases, waiters, pool } = await host();
  const front = await serve({ servers: { ollama: { kind: 'ollama', url, vram: '14G', listen: 0 } } });
  const own = front.urlOf('ollama');
  const loaded = async () => (await json(`${url}/api/ps`)).models.map(({ name }) => name);
  const generate = (at, tokens) =>
    post(`${at}/api/generate`, { model: 'tiny', prompt: 'hi', options: { num_predict: tokens, seed: 1 } });
  for (const args of [['create', 'tiny'], ['list'], ['show', 'tiny'], ['stop', 'tiny']])
    expect(await cli(own, ...args)).toMatchObject({ status: 0 });
  expect(await front.models()).toMatchObject([{ loads: 0 }]);

  const stream = await generate(own, 3000);
  let hasEnded = false;
  const text = stream.text().finally(() => {
    hasEnded = true;
  });
  const holder = job('20G', { holds: true });
  await waiters().toEqual(['job']);
  expect(hasEnded, 'the job must come while the stream runs').toBe(false);
  expect(JSON.parse((await text).trim().split('\n').at(-1))).toMatchObject({ done: true, eval_count: 3000 });
  await holder.says('ran');
  expect(await loaded()).toEqual([]);

  const next = front.client.chat.completions.create({ model: 'tiny', messages, max_tokens: 4 });
  await waiters().toEqual(['ollama']);
  expect(await loaded()).toEqual([]);
  holder.stdin.end();
  expect((await next).choices).toHaveLength(1);
  await leases().toEqual(['ollama']);

  // A model that is loaded behind our back gives way too. This build has no GPU memory, so a lease stands in for it.
  await pool.use({ vram: '20G' }, async () => {
    await (await generate(url, 4)).text();
    expect(await loaded()).toEqual(['tiny:latest']);
    job('20G');
    await expect.poll(loaded).toEqual([]);
  });
});
