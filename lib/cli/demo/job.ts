// A stand-in for a model server: slow to start, and then it takes its memory. Arguments: bytes, start ms, work ms.
import { codeOf } from '../../errors';
import { allocate } from '../../testing/allocate';

const [bytes = 0, startMs, workMs] = process.argv.slice(2).map(Number);

setTimeout(() => {
  try {
    allocate(bytes);
    console.log('allocated');
    setTimeout(() => {}, workMs);
  } catch (error) {
    if (codeOf(error) !== 'OUT_OF_MEMORY') throw error;
    process.exitCode = 3; // race.ts counts these
  }
}, startMs);
