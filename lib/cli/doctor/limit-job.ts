// The job that `doctor` tries a limit and the guard on. For each line it allocates that many bytes, and answers with a
// line: "taken", "out of memory", or what else went wrong.
import { createInterface } from 'node:readline';
import { codeOf, messageOf } from '../../errors';
import { native } from '../../native';
import { allocate } from '../../testing/allocate';

const CUDA_ANSWERS: Record<number, string> = { 0: 'taken', 2: 'out of memory' };

function attempt(bytes: number): string {
  try {
    if (process.env.VRAMKIT_SIMULATE) return allocate(bytes) && 'taken';
    const code = native().addon?.allocateWithCuda?.(bytes) ?? -1;
    return CUDA_ANSWERS[code] ?? `CUDA gave error ${code}`;
  } catch (error) {
    return codeOf(error) === 'OUT_OF_MEMORY' ? 'out of memory' : messageOf(error);
  }
}

createInterface(process.stdin).on('line', (line) => console.log(attempt(Number(line))));
