import type { JobLease } from '../types';

const nothingToDo = async () => {};

/** For a job that needs no VRAM. It has reserved nothing, so it is shown no GPU. */
export function emptyLease(): JobLease {
  return {
    id: '',
    device: null,
    devices: [],
    vramBytes: 0,
    // Windows drops a variable that is empty.
    env: { CUDA_VISIBLE_DEVICES: '-1', VRAMKIT_LEASE: '' },
    attach: nothingToDo,
    markAllocated: nothingToDo,
    release: nothingToDo,
    [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: nothingToDo,
  } as unknown as JobLease;
}
