// One run of llama-fit-params, which plans llama.cpp's buffers without allocating them.
import { type ExecFileException, execFile } from 'node:child_process';
import { promisify, stripVTControlCharacters } from 'node:util';
import { VramkitError } from '../../errors';
import { printable, shorten } from '../../text/printable';
import { formatDuration, MiB } from '../../text/quantities';
import { invalidModel } from './model-files';
import type { ModelBuffers } from './types';

export const HOST = 'Host';
export const MEASURE = 'measure the server with `vramkit run --vram auto`';
const MOST_TRIES = 8;

export interface FitRun {
  program: string;
  model: string;
  env: NodeJS.ProcessEnv;
  timeoutMs: number;
  signal?: AbortSignal;
}

export interface BufferPlan {
  /** By llama.cpp's name for the device, `HOST` included. */
  buffers: Map<string, ModelBuffers>;
  /** The settings that it came to, where its log shows them. */
  contextTokens: number | null;
  microBatchTokens: number | null;
}

const unusable = (program: string, why: string, cause?: unknown) =>
  new VramkitError('BUILD_UNAVAILABLE', printable(`${program} ${why}`), { cause });

function explain(error: ExecFileException, { program, model, timeoutMs }: FitRun): VramkitError {
  const log = stripVTControlCharacters(error.stderr ?? '');
  const [, unknown] = /^error: invalid argument: (.*)$/m.exec(log) ?? [];
  if (unknown === '--fit-print') return unusable(program, 'is too old to print estimates. Upgrade llama.cpp');
  if (unknown) {
    // What follows an "=" may be a key.
    const flag = shorten(unknown.replace(/=.*/, '=…'), 60);
    const message = `llama-fit-params does not take ${flag}. Leave it out if it takes no GPU memory, or else ${MEASURE}`;
    return new VramkitError('INVALID_OPTION', printable(message));
  }
  const [refusal] = /^error(?: while handling|:) .*$/m.exec(log) ?? [];
  if (refusal) return new VramkitError('INVALID_OPTION', printable(`llama.cpp says: ${shorten(refusal, 300)}`));
  if (typeof error.code === 'string') return unusable(program, `could not be run (${error.code})`, error);
  if (error.killed) return unusable(program, `did not end within ${formatDuration(timeoutMs)}`);

  // It aborts on a model that it cannot load, often before the cause has reached its log.
  const cause = /^\S+ E (.*)$/m.exec(log)?.[1] ?? log.trim().split('\n').at(-1) ?? '';
  const said = shorten(cause.trim(), 300);
  if (/(failed to load|error loading) model/.test(log)) {
    return invalidModel(model, `it is damaged, cut short, or newer than ${program}, which said: ${said}`);
  }
  return unusable(program, `ended with ${error.signal ?? `status ${error.code}`}. It said: ${said || 'nothing'}`);
}

/** A build with BLAS has two back ends on one compute buffer. It logs that buffer for each, and prints the sum. */
function countedOnce(computeBytes: number, log: string): number {
  const sizes = [...log.matchAll(/ CPU compute buffer size = +([\d.]+) MiB/g)].map(([, size]) => Number(size) * MiB);
  const [size = 0] = sizes;
  const isSum = sizes.length > 1 && Math.abs(size * sizes.length - computeBytes) < 2 * MiB;
  return isSum ? Math.ceil(size) : computeBytes;
}

/** On a busy machine it may exit before its log is written out. It is then asked again. */
const isCutShort = (log: string) => log.includes('printing estimated memory') && !/graph (nodes|splits)/.test(log);

async function execute(run: FitRun, args: readonly string[], tries = 1): Promise<{ stdout: string; stderr: string }> {
  const { program, model, timeoutMs, signal } = run;
  const output = await promisify(execFile)(
    program,
    // Weights that are repacked for the CPU lie in a buffer of another kind than the host's.
    ['-m', model, '--fit', 'off', '--fit-print', 'on', '--verbose', '--no-repack', ...args],
    {
      // No debugger is started on a failure.
      env: { ...run.env, GGML_NO_BACKTRACE: '1' },
      timeout: Math.ceil(timeoutMs),
      killSignal: 'SIGKILL',
      maxBuffer: 256 * MiB,
      windowsHide: true,
      signal,
    },
  ).catch((error) => {
    signal?.throwIfAborted();
    throw explain(error, run);
  });
  return isCutShort(output.stderr) && tries < MOST_TRIES ? execute(run, args, tries + 1) : output;
}

export async function planBuffers(run: FitRun, args: readonly string[]): Promise<BufferPlan> {
  const { stdout, stderr } = await execute(run, args);
  const buffers = new Map<string, ModelBuffers>();
  for (const [, name = '', ...sizes] of stdout.matchAll(/^(\S+) +(\d+) +(\d+) +(\d+) *$/gm)) {
    const [modelBytes = 0, contextBytes = 0, printed = 0] = sizes.map((size) => Number(size) * MiB);
    const computeBytes = name === HOST ? countedOnce(printed, stderr) : printed;
    buffers.set(printable(name), { modelBytes, contextBytes, computeBytes });
  }
  if (buffers.size === 0)
    throw unusable(run.program, `printed no estimate. It printed: ${shorten(stdout.trim(), 300)}`);
  const setting = (name: string) => Number(new RegExp(`llama_context: ${name} += (\\d+)`).exec(stderr)?.[1]) || null;
  return { buffers, contextTokens: setting('n_ctx'), microBatchTokens: setting('n_ubatch') };
}
