import type { SpawnOptions } from 'node:child_process';
import { VramkitError } from '../../errors';
import type { LeaseEnd } from '../../leases/index';
import { startCommand } from '../../start-command';
import type { JobLease } from '../types';

// Windows drops a variable that is empty.
const ENV = { CUDA_VISIBLE_DEVICES: '-1', VRAMKIT_LEASE: '' };

const nothingToDo = async () => {};

/** For a job that needs no VRAM. It has reserved nothing, so it is shown no GPU. */
export function emptyLease(): JobLease {
  const startedAt = performance.now();
  let release = nothingToDo;
  const ended = new Promise<LeaseEnd>((resolve) => {
    const unused = {
      peakBytes: null,
      peakSource: null,
      waitedMs: 0,
      outgrown: false,
      enforced: false,
      limitBytes: null,
      refused: null,
    };
    release = async () => resolve({ ...unused, ranMs: performance.now() - startedAt });
  });
  return {
    id: '',
    device: null,
    devices: [],
    vramBytes: 0,
    env: { ...ENV },
    attach: nothingToDo,
    spawn: async (command: string, args: readonly string[] = [], options: SpawnOptions = {}) =>
      startCommand(command, args, { ...options, env: { ...(options.env ?? process.env), ...ENV } }),
    markAllocated: nothingToDo,
    async resize() {
      throw new VramkitError(
        'INVALID_OPTION',
        'a job that needs no VRAM has no device to grow on. Give the job a `vram`.',
      );
    },
    setIdle: nothingToDo,
    usage: async () => ({ usedBytes: null, source: null, devices: [] }),
    ended,
    release,
    [Symbol.asyncDispose ?? Symbol.for('nodejs.asyncDispose')]: release,
  } as unknown as JobLease;
}
