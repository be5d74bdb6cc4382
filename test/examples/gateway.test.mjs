import { expect, test } from 'vitest';
import { host } from '../leases/support/host.mjs';
import { start } from '../support/children.mjs';
import { writeModel } from '../support/gguf.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';

test('the gateway answers from llama-server, and swaps two models that do not both fit', async (context) => {
  needProgram(context, 'llama-server', "conda-forge's llama.cpp");
  const { leases } = await host('1G'); // each model is allowed 620 MiB for its CUDA context
  const folder = scratch();
  const files = ['alpha', 'beta'].map((name) => writeModel(folder, { name }));
  const env = { PORT: '0', CONTEXT: '512', LLAMA_ARG_THREADS: '1' };
  const gateway = start(process.execPath, ['examples/gateway.mjs', ...files], { env });
  await gateway.says(/:\d+\n/);
  const url = gateway.output.stdout.trim();
  const post = (path, body) => fetch(`${url}/v1/${path}`, { method: 'POST', body: JSON.stringify(body) });
  const fixed = { max_tokens: 8, ignore_eos: true };

  expect((await (await fetch(`${url}/v1/models`)).json()).data.map(({ id }) => id)).toEqual(['alpha', 'beta']);
  const completion = await (await post('completions', { model: 'alpha', prompt: 'Once', ...fixed })).json();
  expect(completion).toMatchObject({ model: 'alpha', usage: { completion_tokens: 8 } });
  await leases().toEqual(['alpha']);

  const messages = [{ role: 'user', content: 'Hello' }];
  const stream = await post('chat/completions', { model: 'beta', messages, stream: true, ...fixed });
  expect(stream.headers.get('content-type')).toMatch('text/event-stream');
  const events = [...(await stream.text()).matchAll(/^data: (.*)$/gm)].map(([, data]) => data);
  expect(events.pop()).toBe('[DONE]');
  expect(JSON.parse(events.at(-1))).toMatchObject({ model: 'beta', choices: [{ finish_reason: 'length' }] });
  await leases().toEqual(['beta']);

  const names = ['alpha', 'beta', 'alpha', 'beta', 'alpha', 'beta'];
  const answers = names.map(async (model) => (await post('completions', { model, prompt: 'a', ...fixed })).json());
  expect((await Promise.all(answers)).map(({ model }) => model)).toEqual(names);

  const refusals = [post('completions', { model: 'gamma' }), post('completions', null), post('../slots', {})];
  expect((await Promise.all(refusals)).map(({ status }) => status)).toEqual([404, 400, 404]);

  gateway.kill('SIGKILL');
  await leases().toEqual([]);
});
