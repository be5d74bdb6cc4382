import { stat } from 'node:fs/promises';
import { resolve } from 'node:path';
import { VramkitError } from '../../errors';
import * as check from '../../options/check';
import { LONGEST_TIMER_MS } from '../../options/duration';
import { printable } from '../../text/printable';
import { MiB } from '../../text/quantities';
import { FIT_PARAMS, findFitParams } from './find-program';
import { HOST, MEASURE } from './fit-params';
import { findModelFiles, type ModelFiles } from './model-files';
import { readServerFlags, type ServerFlags } from './server-flags';
import { planServer } from './server-plan';
import type { DeviceEstimate, EstimateOptions, ModelBuffers, ModelEstimate } from './types';

/** On an H200, llama-server took 576 to 589 MiB more than its buffers, and up to 14 more after a long prompt. */
const ALLOWANCE_BYTES = 620 * MiB;

const checkOptions = check.object({
  args: check.arrayOf(check.text),
  fitParams: check.name,
  root: check.name,
  timeoutMs: check.number(1, LONGEST_TIMER_MS),
  signal: check.signal,
});

const NOTES = {
  safetensors: 'llama.cpp does not load safetensors.',
  noProgram: `No ${FIT_PARAMS} was found. It comes with llama.cpp: put it on PATH, or run \`vramkit builds install\`.`,
  noGpu:
    'This llama.cpp is a CPU build, or sees no GPU. The figures are for the whole model on one card, whatever the ' +
    'flags keep off it, and the compute part is approximate.',
  slots: 'If the model has a sliding window, the context part is a little high. With -np and no -kvu it is exact.',
};

const sizeOf = ({ modelBytes, contextBytes, computeBytes }: ModelBuffers) => modelBytes + contextBytes + computeBytes;

function lowerBound(model: ModelFiles, why: string): ModelEstimate {
  return {
    vramBytes: model.fileBytes,
    lowerBound: true,
    modelBytes: model.fileBytes,
    contextBytes: null,
    computeBytes: null,
    allowanceBytes: null,
    totalBytes: model.fileBytes,
    devices: [],
    host: null,
    ...model,
    program: null,
    notes: [
      `This is only the size of the files, a lower bound: the context and the compute buffer come on top. ${why}`,
    ],
  };
}

/** An adapter's tensors are loaded as they are stored, so its file gives its size. */
async function measureAdapters({ adapters }: ServerFlags): Promise<{ bytes: number; notes: string[] }> {
  let bytes = 0;
  const notes: string[] = [];
  for (const { flag, path } of adapters) {
    const file = await stat(path).catch(() => null);
    if (file) bytes += file.size;
    else notes.push(printable(`${flag} names ${path}, which is not there and is not counted: add its size.`));
  }
  return { bytes, notes };
}

const unknownVariable = (name: string) =>
  printable(`${name} is not known to vramkit. It is counted only if ${FIT_PARAMS} reads it.`);

/**
 * The GPU memory that llama-server will need for a model, as llama.cpp itself plans it. With no llama.cpp, or for
 * safetensors, the size of the files. `INVALID_MODEL` if the path is no model. The `LLAMA_ARG_…` variables of this
 * process count as flags.
 */
export async function estimateModel(path: string, options?: EstimateOptions): Promise<ModelEstimate> {
  const { args = [], fitParams, root, timeoutMs = 120_000, signal } = checkOptions(options, 'estimateModel');
  signal?.throwIfAborted();
  const flags = readServerFlags(args, process.env);
  const model = await findModelFiles(check.name(path, 'the path of the model'));
  if (model.format === 'safetensors') return lowerBound(model, NOTES.safetensors);
  const program = fitParams ? resolve(fitParams) : findFitParams(root);
  if (!program) return lowerBound(model, NOTES.noProgram);
  if (flags.secondModels.length > 0) {
    const problem = `a projector or a draft model cannot be estimated, and ${flags.secondModels[0]} adds one`;
    throw new VramkitError('INVALID_OPTION', `${problem}: ${MEASURE}`);
  }

  const adapters = await measureAdapters(flags);
  const run = { program, model: model.files[0], env: flags.env, timeoutMs, signal };
  const { buffers, growsWithSlots } = await planServer(run, flags);
  const cards = [...buffers].filter(([name, parts]) => name !== HOST && sizeOf(parts) > 0);
  const devices = (cards.length > 0 ? cards : [...buffers].filter(([name]) => name === HOST)).map(([name, parts]) => ({
    name,
    ...parts,
    // We cannot tell how adapters are split among cards, so each card has room for all of them.
    modelBytes: parts.modelBytes + adapters.bytes,
    allowanceBytes: ALLOWANCE_BYTES,
    totalBytes: sizeOf(parts) + adapters.bytes + ALLOWANCE_BYTES,
  }));
  const sum = (part: Exclude<keyof DeviceEstimate, 'name'>) => devices.reduce((total, one) => total + one[part], 0);
  return {
    vramBytes: Math.max(0, ...devices.map(({ totalBytes }) => totalBytes)),
    lowerBound: false,
    modelBytes: sum('modelBytes'),
    contextBytes: sum('contextBytes'),
    computeBytes: sum('computeBytes'),
    allowanceBytes: sum('allowanceBytes'),
    totalBytes: sum('totalBytes'),
    devices,
    host: (cards.length > 0 && buffers.get(HOST)) || null,
    ...model,
    program,
    notes: [
      ...(cards.length === 0 ? [NOTES.noGpu] : []),
      ...(growsWithSlots ? [NOTES.slots] : []),
      ...adapters.notes,
      ...flags.unknownVariables.map(unknownVariable),
    ],
  };
}
