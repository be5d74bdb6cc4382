// Variables that keep frameworks from sizing themselves by the card. They need no limit, and work on every platform.
import { GiB } from '../text/quantities';
import { limitIn } from './environment';

/** A setting of ours, and the variables by which a user shows that they have made their own choice. */
const SETTINGS = [
  {
    name: 'XLA_PYTHON_CLIENT_PREALLOCATE',
    value: 'false',
    kin: ['XLA_PYTHON_CLIENT_MEM_FRACTION', 'XLA_CLIENT_MEM_FRACTION', 'XLA_PYTHON_CLIENT_ALLOCATOR'],
  },
  { name: 'TF_FORCE_GPU_ALLOW_GROWTH', value: 'true', kin: ['TF_GPU_ALLOCATOR'] },
];

/**
 * Under a limit, JAX stops at 75% of what it is told, and TensorFlow keeps up to 1.8 GiB back. A learnt size has no room
 * for that, so these let them use all of it. JAX fails if both of its names for the share are set.
 */
const SETTINGS_FOR_LEARNT_LIMIT = [
  { name: 'XLA_PYTHON_CLIENT_MEM_FRACTION', value: '1', kin: ['XLA_CLIENT_MEM_FRACTION'] },
  { name: 'TF_DEVICE_MIN_SYS_MEMORY_IN_MB', value: '256', kin: [] },
];

/** The share of the card, as the job sees it, that is the job's. Rounded down, so that it stays within the reservation. */
function fractionOf(vramBytes: number, totalBytes: number, limitBytes: number): number {
  const seenBytes = Math.min(totalBytes, limitBytes);
  // Under a limit the card has no more than that, and the CUDA context has taken some before a framework looks.
  const usableBytes = limitBytes < Infinity ? Math.max(seenBytes - GiB, seenBytes / 2) : seenBytes;
  return Math.floor((Math.min(vramBytes, usableBytes) * 10_000) / seenBytes) / 10_000;
}

/** What to add to `env`, all the rest of a job's environment, when it has `vramBytes` on each of devices of these sizes. */
export function frameworkEnvironment(
  vramBytes: number,
  totalsBytes: number[],
  env: NodeJS.ProcessEnv,
  isLearnt = false,
): Record<string, string> {
  const settings = isLearnt && limitIn(env) <= vramBytes ? [...SETTINGS, ...SETTINGS_FOR_LEARNT_LIMIT] : SETTINGS;
  const unchosen = settings.filter(({ name, kin }) => [name, ...kin].every((variable) => env[variable] === undefined));
  return {
    ...Object.fromEntries(unchosen.map(({ name, value }) => [name, value])),
    VRAMKIT_VRAM_BYTES: String(vramBytes),
    VRAMKIT_VRAM_FRACTION: String(fractionOf(vramBytes, Math.max(vramBytes, ...totalsBytes), limitIn(env))),
  };
}
