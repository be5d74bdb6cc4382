import { createInterface } from 'node:readline';
import { compile } from '../../probe/support/compile.mjs';
import { start } from '../../support/children.mjs';

export const OUT_OF_MEMORY = 3;

export const cudaJobPath = () => compile(new URL('cuda-job.cc', import.meta.url), ['-std=c++17', '-ldl']);

/** Starts cuda-job.cc on a device. `perform(...steps)` resolves once it has done them, and rejects if it ends first. */
export function cudaJob({ uuid }) {
  const job = start(cudaJobPath(), [], { env: { CUDA_VISIBLE_DEVICES: uuid } });
  const answers = createInterface(job.stdout)[Symbol.asyncIterator]();
  job.stdin.on('error', () => {});
  async function perform(...steps) {
    job.stdin.write(`${steps.join('\n')}\n`);
    const heard = await Promise.all(steps.map(() => answers.next()));
    if (heard.some(({ done }) => done)) throw new Error(`the CUDA job ended: ${(await job.ended).stderr}`);
  }
  return Object.assign(job, { perform });
}
