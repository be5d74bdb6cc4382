import { createInterface } from 'node:readline';
import { compile } from '../../probe/support/compile.mjs';
import { start } from '../../support/children.mjs';

export const OUT_OF_MEMORY = 3;

export const cudaJobPath = () => compile(new URL('cuda-job.cc', import.meta.url), ['-std=c++17', '-ldl']);

/** For a running cuda-job.cc, a function that resolves once it has done some steps, and rejects if it ends first. */
export function performer(job) {
  const answers = createInterface(job.stdout)[Symbol.asyncIterator]();
  job.stdin.on('error', () => {});
  return async function perform(...steps) {
    job.stdin.write(`${steps.join('\n')}\n`);
    const heard = await Promise.all(steps.map(() => answers.next()));
    if (heard.some(({ done }) => done)) throw new Error(`the CUDA job ended: ${(await job.ended)?.stderr}`);
  };
}

/** Starts cuda-job.cc on a device. It gains `perform(...steps)`. */
export function cudaJob({ uuid }) {
  const job = start(cudaJobPath(), [], { env: { CUDA_VISIBLE_DEVICES: uuid } });
  return Object.assign(job, { perform: performer(job) });
}
