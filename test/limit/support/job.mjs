// A limited job whose processes are caller.c, and the driver's calls as bytes.
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { onTestFinished } from 'vitest';
import { JobCount, limitEnvironment } from '../../../dist/limit/index.js';
import { start } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';
import { callingLibrary, overKernelDriver } from './programs.mjs';

export const MiB = 2 ** 20;
export const GiB = 2 ** 30;
export const OVERHEAD = 8 * MiB;
export const NO_MEMORY = 0x51;
export const [ALLOCATE, SHORT_ALLOCATE, HEAP, FREE, CONTROL] = [
  0xc030462b, 0xc020462b, 0xc0b8464a, 0xc0104629, 0xc020462a,
];
export const CLIENT = 0xc1d00001;
export const cardHandle = (instance) => 0x100 + instance;

/** `size` bytes, with values by offset: a number is 32 bits, a bigint 64. */
export function bytes(size, fields = {}) {
  const buffer = Buffer.alloc(size);
  for (const [at, value] of Object.entries(fields)) {
    if (typeof value === 'bigint') buffer.writeBigUInt64LE(value, Number(at));
    else buffer.writeUInt32LE(value, Number(at));
  }
  return buffer;
}

export const words = (...values) => Buffer.from(Uint32Array.from(values).buffer);

/** A process that makes whatever calls it is told to. */
export function caller(env, [program, ...args] = [overKernelDriver('caller.c')]) {
  const child = start(program, args, { env });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  const libraries = new Map();
  async function ask(line) {
    child.stdin.write(`${line}\n`);
    const { done, value } = await answers.next();
    if (done) throw new Error(`the caller ended: ${JSON.stringify(await child.ended)}`);
    return value;
  }
  function libraryNamed(name) {
    if (!libraries.has(name)) symlinkSync(callingLibrary(), libraries.set(name, join(scratch(), name)).get(name));
    return libraries.get(name);
  }
  return Object.assign(child, {
    step: async (name) => Number(await ask(name)),
    async call(request, argument, parameters = '-', entries = '-', from) {
      const parts = [argument, parameters, entries].map((part) => part.toString('hex'));
      const line = `call ${from?.startsWith('libnvidia-ml') ? libraryNamed(from) : '-'} ${request.toString(16)} ${parts.join(' ')}`;
      const [result, errno, reached, ...after] = (await ask(line)).split(' ');
      const [a, p, e] = after.map((hex) => Buffer.from(hex, 'hex'));
      return { result: +result, errno: +errno, reached: +reached, argument: a, parameters: p, entries: e };
    },
  });
}

/** A caller that has opened cards 0 and 1, and speaks as CUDA does. */
export async function gpuProcess(env, command) {
  const child = caller(env, command);
  const make = (parent, handle, kind, parameters) =>
    child.call(ALLOCATE, bytes(48, { 0: CLIENT, 4: parent, 8: handle, 12: kind }), parameters);
  for (const instance of [0, 1]) {
    await make(CLIENT, cardHandle(instance), 0x80, words(instance));
    await make(cardHandle(instance), 0x200 + instance, 0x2080, words(0));
  }
  let lastHandle = 0x1000;
  return Object.assign(child, {
    /** The handle, or null when there is no memory. */
    async take(size, { parent = cardHandle(0), flags = 0, attributes = 0x11800000, more = 0 } = {}) {
      const handle = ++lastHandle;
      const parameters = bytes(128, { 8: flags, 24: attributes, 28: more, 64: BigInt(size) });
      const { result, argument } = await make(parent, handle, 0x40, parameters);
      if (result !== 0 || ![0, NO_MEMORY].includes(argument.readUInt32LE(40))) throw new Error('the call failed');
      return argument.readUInt32LE(40) === 0 ? handle : null;
    },
    free: (handle) => child.call(FREE, words(CLIENT, 0, handle, 0)),
    /** What it is told of a card that has 100 GiB, with `freeBytes` free. */
    async sizes({ card = 0, freeBytes = 100 * GiB, from } = {}) {
      const list = words(2, 8, (100 * GiB) / 1024, 0x16, freeBytes / 1024);
      const control = bytes(32, { 0: CLIENT, 4: 0x200 + card, 8: 0x20801303, 24: list.length });
      const { parameters } = await child.call(CONTROL, control, list, '-', from);
      return { totalBytes: parameters.readUInt32LE(8) * 1024, freeBytes: parameters.readUInt32LE(16) * 1024 };
    },
  });
}

/** A count, and the environment of a job under it. `inherited` is that of the job around it. */
export function limitedJob(limitBytes, inherited = {}, simulated = false) {
  const count = new JobCount(join(scratch(), 'a job.count'), limitBytes);
  onTestFinished(() => count.remove());
  const env = { ...inherited, ...limitEnvironment(count, simulated, inherited) };
  const used = (instance = 0) => count.read().cards.find((card) => card.instance === instance)?.usedBytes ?? 0;
  return { count, env, used, start: (command) => gpuProcess(env, command) };
}
