import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { estimateModel } from '../../../dist/builds/index.js';
import { simulateGpus } from '../../../dist/testing/index.js';
import { vramkit } from '../../support/children.mjs';
import { writeModel } from '../../support/gguf.mjs';
import { scratch } from '../../support/scratch.mjs';

const MiB = 1024 ** 2;
/** The card's row is what llama-fit-params printed on an H200, where the server then took 8,426 MiB. */
const ONE_CARD = 'CUDA0 7205 512 120 \nHost 250 0 40 ';
const { PATH } = process.env;

beforeEach(() => void vi.stubEnv('PATH', ''));
afterEach(() => vi.unstubAllEnvs());

/** A stand-in for a GPU build's program, which notes its arguments beside itself. */
function fitParams(script = `echo '${ONE_CARD}'`, folder = scratch()) {
  const path = join(folder, 'llama-fit-params');
  mkdirSync(folder, { recursive: true });
  writeFileSync(path, `#!/bin/sh\nPATH='${PATH}'\necho "$*" >> "$0.calls"\n${script}\n`, { mode: 0o755 });
  return path;
}

function safetensors(path, dataBytes) {
  const header = JSON.stringify({ w: { dtype: 'U8', shape: [dataBytes], data_offsets: [0, dataBytes] } });
  const length = Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer);
  writeFileSync(path, Buffer.concat([length, Buffer.from(header), Buffer.alloc(dataBytes)]));
  return statSync(path).size;
}

describe('with no llama.cpp', () => {
  test('the size of all parts is a lower bound', async () => {
    const estimate = await estimateModel(writeModel(scratch(), { parts: 3 }));
    const bytes = estimate.files.reduce((sum, path) => sum + statSync(path).size, 0);
    expect(estimate.files).toHaveLength(3);
    expect(estimate).toMatchObject({ lowerBound: true, vramBytes: bytes, contextBytes: null, program: null });
    expect(estimate.notes).toEqual([expect.stringMatching(/lower bound.*No llama-fit-params/)]);
  });

  test('a folder of safetensors shards is one model, and a folder of two models is refused', async () => {
    const folder = scratch();
    const [a, b] = [1, 2].map((part) => safetensors(join(folder, `model-0000${part}-of-00002.safetensors`), part * 99));
    expect(await estimateModel(folder)).toMatchObject({ format: 'safetensors', lowerBound: true, vramBytes: a + b });
    safetensors(join(folder, 'consolidated.safetensors'), 10);
    await expect(estimateModel(folder)).rejects.toThrow('holds several');
  });

  test.for([
    ['', 'it is empty'],
    ['<!DOCTYPE html><title>Sign in</title>', 'neither GGUF nor safetensors'],
    ['{"a":1, "b": {"c":2}, "more": "text"}', 'neither GGUF nor safetensors'],
    ['GGUF', 'neither GGUF nor safetensors'],
    ['GGUF is a format that this note is about', 'header is damaged'],
    [`GGUF\x03\0\0\0${'\xff'.repeat(99)}`, 'header is damaged'],
    ['version https://git-lfs.github.com/spec/v1\noid sha256:1', 'git lfs pull'],
  ])('%j is no model', async ([content, words]) => {
    const path = join(scratch(), 'a.gguf');
    writeFileSync(path, content, 'latin1');
    await expect(estimateModel(path)).rejects.toMatchObject({
      code: 'INVALID_MODEL',
      message: expect.stringContaining(words),
    });
  });

  test('a missing file, a missing part and an empty folder are named', async () => {
    const first = writeModel(scratch(), { parts: 2 });
    rmSync(first.replace('00001-of', '00002-of'));
    await expect(estimateModel(first)).rejects.toThrow(/00002-of-00002.gguf .* part of a split model is missing/);
    await expect(estimateModel('nothing.gguf')).rejects.toThrow('no such file');
    await expect(estimateModel(scratch())).rejects.toThrow('holds no .gguf');
  });
});

describe.skipIf(process.platform === 'win32')('with a GPU build', () => {
  const estimate = (options) => estimateModel(writeModel(scratch()), options);

  test('the allowance covers what the real card took, also after a long prompt', async () => {
    const { vramBytes, ...rest } = await estimate({ fitParams: fitParams() });
    expect(vramBytes / MiB - (8426 + 14)).toSatisfy((spare) => spare >= 0 && spare < 50);
    expect(rest).toMatchObject({
      lowerBound: false,
      devices: [{ name: 'CUDA0', modelBytes: 7205 * MiB, contextBytes: 512 * MiB, computeBytes: 120 * MiB }],
      host: { modelBytes: 250 * MiB },
      notes: [],
    });
  });

  test('each card that is used has an allowance, and the largest is what to reserve', async () => {
    const program = fitParams(
      String.raw`printf 'CUDA0 100 10 1 \r\nCUDA1 200 20 2 \r\nCUDA2 0 0 0 \r\nHost 5 0 1 \r\n'`,
    );
    expect(await estimate({ fitParams: program })).toMatchObject({
      devices: [{ totalBytes: 731 * MiB }, { totalBytes: 842 * MiB }],
      vramBytes: 842 * MiB,
      totalBytes: 1573 * MiB,
    });
  });

  test("a server's own flags are left out, and an adapter that is not there is noted", async () => {
    const program = fitParams();
    const args = '--port 8080 --api-key secret --jinja -np 2 -ngl 20 --fit on --lora a.gguf'.split(' ');
    expect((await estimate({ fitParams: program, args })).notes).toEqual([expect.stringContaining('--lora')]);
    expect(readFileSync(`${program}.calls`, 'utf8')).toMatch(/--fit off .* -np 2 -ngl 20 --lora a.gguf\n$/);
    await expect(estimate({ args: ['-hf', 'a/b'] })).rejects.toThrow('leave out -hf');
    await expect(estimate({ args: ['-np'] })).rejects.toThrow('--parallel: expected a whole number');
  });

  test.for([
    ['LLAMA_ARG_MMPROJ', '--mmproj', 'cannot be estimated'],
    ['LLAMA_ARG_MMPROJ_URL', '--mmproj-url', 'cannot be estimated'],
    ['LLAMA_ARG_SPEC_DRAFT_MODEL', '-md', 'cannot be estimated'],
    ['LLAMA_ARG_MODEL_DRAFT', '--model-draft', 'cannot be estimated'],
    ['LLAMA_ARG_SPEC_TYPE', '--spec-type', 'cannot be estimated'],
    ['LLAMA_ARG_HF_REPO', '--hf-repo', 'the model is named once'],
  ])('%s is refused by name, as %s is', async ([variable, flag, words]) => {
    const refusal = (args) => estimate({ fitParams: fitParams(), args }).catch(({ code, message }) => [code, message]);
    const naming = (name) => ['INVALID_OPTION', expect.stringMatching(`(?=.*${name})(?=.*${words})(?!.*secret)^`)];
    expect(await refusal([flag, 'secret'])).toEqual(naming(flag));
    vi.stubEnv(variable, 'secret');
    expect(await refusal([])).toEqual(naming(variable));
  });

  test("llama.cpp gets the variables that it plans by, and not the server's own; an unknown one is noted", async () => {
    const given = {
      CTX_SIZE: '99',
      PORT: '1',
      MODEL: 'b.gguf',
      MMPROJ: '',
      SPEC_TYPE: 'none',
      NO_JINJA: '1',
      NOVEL: '1',
    };
    for (const [name, value] of Object.entries(given)) vi.stubEnv(`LLAMA_ARG_${name}`, value);
    vi.stubEnv('LLAMA_LOG_FILE', 'server.log');
    const program = fitParams(`env | grep ^LLAMA_ | sort > "$0.env"; echo '${ONE_CARD}'`);
    expect((await estimate({ fitParams: program })).notes).toEqual([expect.stringMatching(/^LLAMA_ARG_NOVEL is not/)]);
    expect(readFileSync(`${program}.env`, 'utf8')).toBe('LLAMA_ARG_CTX_SIZE=99\nLLAMA_ARG_NOVEL=1\n');
  });

  test.for([
    [{ N_PARALLEL: '3' }, [], '3'],
    [{ N_PARALLEL: '3' }, ['-np', '2'], '2'],
    [{ N_PARALLEL: '3', KV_UNIFIED: 'on' }, [], '1 3'],
    [{ N_PARALLEL: '3', KV_UNIFIED: 'on', NO_KV_UNIFIED: '' }, [], '3'],
  ])('the variables %j and the flags %j are planned with slots: %s', async ([variables, args, slots]) => {
    for (const [name, value] of Object.entries(variables)) vi.stubEnv(`LLAMA_ARG_${name}`, value);
    const program = fitParams();
    await estimate({ fitParams: program, args });
    expect(
      readFileSync(`${program}.calls`, 'utf8')
        .match(/(?<=-np )\d+/g)
        .join(' '),
    ).toBe(slots);
  });

  test('adapters count by the size of their files', async () => {
    const adapter = join(scratch(), 'adapter.gguf');
    writeFileSync(adapter, Buffer.alloc(MiB));
    const args = ['--lora', `${adapter},${adapter}`, '--lora-scaled', `${adapter}:0.5`];
    const expected = { modelBytes: 7208 * MiB, vramBytes: 8460 * MiB, notes: [] };
    expect(await estimate({ fitParams: fitParams(), args })).toMatchObject(expected);
  });

  test('a run whose log was cut short is repeated, so that a shared compute buffer counts once', async () => {
    const program = fitParams(`echo 'Host 365 384 161'; exec >&2; echo 'printing estimated memory'
      [ $(wc -l < "$0.calls") = 1 ] && exit
      for backend in 1 2; do echo ' CPU compute buffer size =    80.50 MiB'; done; echo 'graph nodes = 513'`);
    expect(await estimate({ fitParams: program })).toMatchObject({ computeBytes: 80.5 * MiB, host: null });
  });

  test('the program is looked for in an installed build, then on PATH, then beside llama-server', async () => {
    const [root, linked] = [scratch(), scratch()];
    const found = async () => (await estimate({ root })).program;
    const beside = fitParams();
    writeFileSync(beside.replace('fit-params', 'server'), '');
    symlinkSync(beside.replace('fit-params', 'server'), join(linked, 'llama-server'));
    vi.stubEnv('PATH', linked);
    expect(await found()).toBe(beside);
    const platform = `${process.platform.replace('darwin', 'macos')}-${process.arch}`;
    const builds = ['', '-vulkan', '-cuda-9.0', '-cuda-12.8'].map((suffix) => join(root, 'runtime', platform + suffix));
    for (const folder of [linked, ...builds]) {
      const program = fitParams(undefined, folder);
      expect(await found()).toBe(program);
    }
    for (const suffix of ['.new', '.old-1']) fitParams(undefined, builds.at(-1) + suffix);
    expect(await found()).toBe(join(builds.at(-1), 'llama-fit-params'));
  });

  test.for([
    ['echo "error: invalid argument: --fit-print" >&2; exit 1', 'too old'],
    ['echo "-c 4096 -ngl 99"', 'printed no estimate'],
    ['echo "libcuda.so.1: not found" >&2; exit 127', 'status 127. It said: libcuda'],
    ['exec sleep 600', 'did not end within'],
  ])('a program that does `%s` is an error, never a smaller figure', async ([script, words]) => {
    const timeoutMs = script.includes('sleep') ? 100 : undefined;
    await expect(estimate({ fitParams: fitParams(script), timeoutMs })).rejects.toMatchObject({
      code: 'BUILD_UNAVAILABLE',
      message: expect.stringContaining(words),
    });
  });

  test('a wrong path, a pipe and an abort end the call', async () => {
    await expect(estimate({ fitParams: '/no/such' })).rejects.toThrow('could not be run (ENOENT)');
    const pipe = join(scratch(), 'pipe');
    execFileSync('mkfifo', [pipe], { env: { PATH } });
    await expect(estimateModel(pipe)).rejects.toThrow('not a plain file');
    const stuck = { fitParams: fitParams('exec sleep 600'), signal: AbortSignal.timeout(200) };
    await expect(estimate(stuck)).rejects.toMatchObject({ name: 'TimeoutError' });
  });

  test('`vramkit estimate` prints the parts and the size to ask for', async () => {
    const model = writeModel(scratch());
    const { stdout } = await vramkit(['estimate', model, '--fit-params', fitParams(), '--', '-c', '4096']).ended;
    expect(stdout).toMatch(/CUDA0 +7.04 GiB +512 MiB +120 MiB +620 MiB +8.26 GiB\n.*--vram 8457M\n$/s);
    expect((await vramkit(['estimate', model]).ended).stdout).toMatch(/^At least .* lower bound/);
    expect(await vramkit(['estimate', 'package.json']).ended).toMatchObject({ status: 1, stdout: '' });
  });

  test('`capacity --model` takes a file, and says when it knows only its size', async () => {
    const gpus = simulateGpus('24G,8G');
    onTestFinished(() => gpus.close());
    const env = { ...gpus.env, CUDA_VISIBLE_DEVICES: undefined };
    const capacity = async (...args) =>
      JSON.parse(
        (await vramkit(['capacity', '--json', '--model', writeModel(scratch()), ...args], { env }).ended).stdout,
      );
    expect(await capacity('--fit-params', fitParams(), '--', '-c', '4096')).toMatchObject({
      modelBytes: 8457 * MiB,
      devices: [{ jobs: 2 }, { jobs: 0 }],
      warnings: [],
    });
    expect((await capacity()).warnings).toMatchObject([{ message: expect.stringContaining('lower bound') }]);
  });
});

test('a count of tokens with a suffix is refused, because llama.cpp would drop the suffix', async () => {
  const model = writeModel(scratch());
  await expect(estimateModel(model, { args: ['-c', '8k'] })).rejects.toThrow(/^-c: .* received "8k"/);
  vi.stubEnv('LLAMA_ARG_CTX_SIZE', '32K');
  await expect(estimateModel(model)).rejects.toThrow(/^LLAMA_ARG_CTX_SIZE: .* received "32K"/);
});
