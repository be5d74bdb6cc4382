// The estimate against the buffers that a real llama-server reports.
import { readdirSync, readFileSync, realpathSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { readServerVariables } from '../../../dist/builds/estimate/server-variables.js';
import { estimateModel } from '../../../dist/builds/index.js';
import { start } from '../../support/children.mjs';
import { writeModel } from '../../support/gguf.mjs';
import { needProgram } from '../../support/programs.mjs';
import { scratch } from '../../support/scratch.mjs';

const MiB = 1024 ** 2;
/** Large enough that llama-fit-params' whole MiB lose under 2% of each part. */
const LARGE = { width: 768, layers: 8, vocabulary: 32_000, context: 4096 };

const needServer = (context) => needProgram(context, 'llama-server', "conda-forge's llama.cpp, a cpu variant");

async function serve(context, model, args = []) {
  const flags = ['-m', model, '--host', '127.0.0.1', '--port', '0', '--no-warmup', '-lv', '4', ...args];
  const server = start(needServer(context), flags);
  await server.says(/listening on http.*\n/);
  const log = server.output.stdout + server.output.stderr;
  const total = (kind) =>
    [...log.matchAll(new RegExp(` ${kind} +buffer size = +([\\d.]+)`, 'g'))].reduce(
      (sum, [, size]) => sum + size * MiB,
      0,
    );
  const buffers = { modelBytes: total('model'), contextBytes: total('(?:KV|RS)'), computeBytes: total('compute') };
  return { buffers, url: /listening on (\S+)/.exec(log)[1] };
}

async function ratios(context, shape, args) {
  const model = writeModel(scratch(), { ...LARGE, ...shape });
  const { buffers } = await serve(context, model, ['--fit', 'off', ...args]);
  const estimate = await estimateModel(model, { args });
  return {
    estimate,
    ...Object.fromEntries(Object.entries(buffers).map(([part, real]) => [part, estimate[part] / real])),
  };
}

test.for([
  [{ kind: 'dense' }, ''],
  [{ kind: 'experts' }, ''],
  [{ parts: 3 }, ''],
  [{ kind: 'recurrent', layers: 24 }, ''],
  [{ kind: 'dense' }, '-c 2100'],
  [{ kind: 'dense' }, '-c 16384 -ctk q8_0 -ctv q8_0 -fa on -ub 1024 --jinja --alias m'],
  [{ kind: 'experts' }, '-np 3 -kvu -fa off'],
  [{ kind: 'sliding-window' }, '--parallel 4'],
])('%j with "%s" is within 2 percent in each part', async ([shape, flags], context) => {
  const found = await ratios(context, shape, flags.split(' ').filter(Boolean));
  for (const part of ['modelBytes', 'contextBytes', 'computeBytes']) {
    expect(Math.abs(found[part] - 1), part).toBeLessThan(0.02);
  }
  expect(found.estimate.notes[0]).toContain('the compute part is approximate');
});

test("settings from the environment count, and the server's log file is left alone", async (context) => {
  const log = join(scratch(), 'server.log');
  const variables = { CTX_SIZE: '8192', CACHE_TYPE_K: 'q8_0', UBATCH: '256', N_PARALLEL: '2' };
  onTestFinished(() => vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(`LLAMA_ARG_${name}`, value);
  const found = await ratios(context, { kind: 'dense' }, []);
  for (const part of ['contextBytes', 'computeBytes']) expect(Math.abs(found[part] - 1), part).toBeLessThan(0.02);
  writeFileSync(log, 'earlier lines');
  vi.stubEnv('LLAMA_LOG_FILE', log);
  await estimateModel(found.estimate.files[0]);
  expect(readFileSync(log, 'utf8')).toBe('earlier lines');
});

test("each of llama-server's variables is known, and llama-fit-params reads those that it is given", async (context) => {
  const server = realpathSync(needServer(context));
  const variablesOf = async (program) =>
    (await start(program, ['--help']).ended).stdout.match(/(?<=env: )LLAMA_ARG_\w+/g);
  const all = Object.fromEntries((await variablesOf(server)).map((name) => [name, '1']));
  const { env, unknownVariables } = readServerVariables(all);
  expect(unknownVariables).toEqual([]);
  expect(await variablesOf(join(dirname(server), 'llama-fit-params'))).toEqual(
    expect.arrayContaining(Object.keys(env)),
  );
});

test('a sliding window shared by the default slots is overstated, never understated, and says so', async (context) => {
  const { estimate, contextBytes } = await ratios(context, { kind: 'sliding-window' }, []);
  expect(contextBytes).toBeGreaterThanOrEqual(1);
  expect(contextBytes).toBeLessThan(1.2);
  expect(estimate.notes.join()).toContain('a little high');
});

test('a model that llama.cpp itself has split is found from any part', async (context) => {
  const split = join(dirname(realpathSync(needServer(context))), 'llama-gguf-split');
  const [whole, folder] = [writeModel(scratch(), { width: 256 }), scratch()];
  await start(split, ['--split-max-tensors', '8', whole, join(folder, 'm')]).ended;
  const files = readdirSync(folder).map((name) => join(folder, name));
  expect(files).toHaveLength(3);
  expect(await estimateModel(files[1])).toMatchObject({ files, devices: (await estimateModel(whole)).devices });
});

test('what llama.cpp cannot load or does not take is a clear error', async (context) => {
  needServer(context);
  const model = writeModel(scratch());
  const failure = (args) => estimateModel(model, { args }).catch(({ code, message }) => `${code}: ${message}`);
  expect(await failure(['--ctx-szie', '1'])).toMatch(/^INVALID_OPTION: .* does not take --ctx-szie/);
  expect(await failure(['--mmproj', model])).toMatch(/^INVALID_OPTION: .* projector/);
  expect(await failure(['-ctk', 'q99'])).toMatch(/^INVALID_OPTION: llama.cpp says: .*q99/);
  writeFileSync(model, readFileSync(model, 'latin1').replace('llama', 'zzzzz'), 'latin1');
  expect(await failure()).toMatch(/^INVALID_MODEL: .*newer than/);
  truncateSync(model, 20_000);
  expect(await failure()).toMatch(/^INVALID_MODEL: .*cut short/);
});

test('a generated model completes', async (context) => {
  const { url } = await serve(context, writeModel(scratch()));
  await expect.poll(async () => (await fetch(`${url}/health`)).status).toBe(200);
  const body = JSON.stringify({ prompt: 'Hello', n_predict: 4, temperature: 0 });
  expect(await (await fetch(`${url}/completion`, { method: 'POST', body })).json()).toMatchObject({
    tokens_predicted: 4,
    content: expect.stringMatching(/^( w\d+){4}$/),
  });
});
