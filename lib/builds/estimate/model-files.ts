// Finds the files that make up a model, and checks that each begins as its format does.
import { open, readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { printable } from '../../text/printable';
import type { ModelEstimate } from './types';

export type ModelFiles = Pick<ModelEstimate, 'format' | 'fileBytes'> & { files: [string, ...string[]] };

/** How llama.cpp and Hugging Face both name the parts of a split model. */
const PART = /-\d{5}(-of-(\d{5,6})\.(?:gguf|safetensors))$/i;
const HEAD_BYTES = 24;

export const invalidModel = (path: string, why: string, cause?: unknown) =>
  new VramkitError('INVALID_MODEL', printable(`${path} cannot be read as a model: ${why}`), { cause });

const partName = (name: string, part: number) => name.replace(PART, `-${String(part).padStart(5, '0')}$1`);

function formatOf(path: string, head: Buffer, sizeBytes: number): ModelEstimate['format'] {
  if (sizeBytes >= HEAD_BYTES && head.toString('latin1', 0, 4) === 'GGUF') {
    const [version, tensors, keys] = [head.readUInt32LE(4), head.readBigUInt64LE(8), head.readBigUInt64LE(16)];
    // Each tensor and each key takes at least 8 bytes to describe.
    if (version >= 2 && version < 0x100 && keys > 0 && (tensors + keys) * 8n < sizeBytes) return 'gguf';
    throw invalidModel(path, 'its GGUF header is damaged, or of a kind that llama.cpp does not load');
  }
  // The length of a JSON header, and then that header.
  if (/^\{\s*"/.test(head.toString('latin1', 8)) && head.readBigUInt64LE(0) + 8n < sizeBytes) return 'safetensors';
  if (head.toString('latin1').startsWith('version https://git-lfs')) {
    throw invalidModel(path, 'it is a Git LFS pointer. Fetch the file with `git lfs pull`');
  }
  throw invalidModel(path, sizeBytes === 0 ? 'it is empty' : 'it is neither GGUF nor safetensors');
}

async function inspect(path: string) {
  const stats = await stat(path);
  // Opening a pipe would wait for a writer.
  if (!stats.isFile()) throw invalidModel(path, 'it is not a plain file');
  const file = await open(path);
  try {
    const { buffer } = await file.read(Buffer.alloc(HEAD_BYTES), 0, HEAD_BYTES, 0);
    return { format: formatOf(path, buffer, stats.size), sizeBytes: stats.size };
  } finally {
    await file.close();
  }
}

async function onlyModelIn(folder: string): Promise<string> {
  const names = (await readdir(folder)).filter((name) => /\.(gguf|safetensors)$/i.test(name));
  const [only, ...others] = new Set(names.sort().map((name) => partName(name, 1)));
  if (!only) throw invalidModel(folder, 'the folder holds no .gguf or .safetensors file');
  if (others.length > 0) {
    throw invalidModel(folder, `the folder holds several, such as ${only} and ${others[0]}. Name one`);
  }
  return join(folder, only);
}

/** `given` is a file, any part of a split model, or a folder that holds one model. */
export async function findModelFiles(given: string): Promise<ModelFiles> {
  let path = resolve(given);
  let isPart = false;
  try {
    if ((await stat(path)).isDirectory()) path = await onlyModelIn(path);
    const [folder, name] = [dirname(path), basename(path)];
    const parts = Number(PART.exec(name)?.[2] ?? 1);
    isPart = parts > 1;
    path = join(folder, isPart ? partName(name, 1) : name);
    const { format, sizeBytes } = await inspect(path);
    const model: ModelFiles = { format, files: [path], fileBytes: sizeBytes };
    for (let part = 2; part <= parts; part++) {
      path = join(folder, partName(name, part));
      model.fileBytes += (await inspect(path)).sizeBytes;
      model.files.push(path);
    }
    return model;
  } catch (error) {
    if (error instanceof VramkitError) throw error;
    const missing = isPart ? 'this part of a split model is missing' : 'there is no such file';
    throw invalidModel(path, codeOf(error) === 'ENOENT' ? missing : messageOf(error), error);
  }
}
