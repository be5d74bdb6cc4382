import { resolve } from 'node:path';
import * as check from '../../options/check';
import { LONGEST_TIMER_MS } from '../../options/duration';
import { MiB } from '../../text/quantities';
import { FIT_PARAMS, findFitParams } from './find-program';
import { HOST } from './fit-params';
import { findModelFiles, type ModelFiles } from './model-files';
import { readServerFlags } from './server-flags';
import { planServer } from './server-plan';
import type { DeviceEstimate, EstimateOptions, ModelBuffers, ModelEstimate } from './types';

/** On an H200, llama-server took 576 to 589 MiB more than its buffers, and up to 14 more after a long prompt. */
export const ALLOWANCE_BYTES = 620 * MiB;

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

/**
 * The GPU memory that llama-server will need for a model, as llama.cpp itself plans it. With no llama.cpp, or for
 * safetensors, the size of the files. `INVALID_MODEL` if the path is no model.
 */
export async function estimateModel(path: string, options?: EstimateOptions): Promise<ModelEstimate> {
  const { args = [], fitParams, root, timeoutMs = 120_000, signal } = checkOptions(options, 'estimateModel');
  signal?.throwIfAborted();
  const flags = readServerFlags(args, process.env);
  const model = await findModelFiles(check.name(path, 'the path of the model'));
  if (model.format === 'safetensors') return lowerBound(model, NOTES.safetensors);
  const program = fitParams ? resolve(fitParams) : findFitParams(root);
  if (!program) return lowerBound(model, NOTES.noProgram);

  const { buffers, growsWithSlots } = await planServer({ program, model: model.files[0], timeoutMs, signal }, flags);
  const cards = [...buffers].filter(([name, parts]) => name !== HOST && sizeOf(parts) > 0);
  const devices = (cards.length > 0 ? cards : [...buffers].filter(([name]) => name === HOST)).map(([name, parts]) => ({
    name,
    ...parts,
    allowanceBytes: ALLOWANCE_BYTES,
    totalBytes: sizeOf(parts) + ALLOWANCE_BYTES,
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
      ...flags.uncounted.map((flag) => `What ${flag} loads is not counted: add the size of its files.`),
    ],
  };
}
