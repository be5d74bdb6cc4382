import * as check from '../options/check';
import { parseSize } from '../options/size';
import { GiB } from '../text/quantities';

/** Each amount is bytes as a number, or text such as `8G`. */
export interface ConcurrencyOptions {
  /** Such as `cuda`, in any letter case. `mps`, `mlx`, `cpu` and none have no dedicated VRAM. */
  backend?: string | null;
  freeBytes: number | string;
  /** What the model needs in order to load. Default: 0. */
  minModelBytes?: number | string;
  /** The model runs as a compiled graph, which is not thread-safe. Default: false. */
  compiled?: boolean;
  /** What one job takes, unless the model is larger. Default: 5 GiB. */
  perJobBytes?: number | string;
  /** The most jobs at once. Default: 4. */
  max?: number;
}

/** A number of jobs, the rule that set it, and the memory that was counted for each. */
interface Concurrency {
  jobs: number;
  rule: 'model-too-large' | 'compiled' | 'no-dedicated-vram' | 'minimum' | 'memory' | 'maximum';
  perJobBytes: number;
}

const NO_DEDICATED_VRAM = ['', 'mps', 'mlx', 'cpu'];

/** The check for a back end's name. */
export const checkBackend: check.Check<string | null> = (value, field) =>
  value === null ? null : check.text(value, field);

// A measured figure can be any number of bytes, so only text is held to the rules of a `Size`.
const bytes =
  (min: number): check.Check<number> =>
  (value, field) =>
    check.number(min)(typeof value === 'string' ? parseSize(value, field) : value, field);

const checkOptions = check.object(
  {
    backend: checkBackend,
    freeBytes: bytes(0),
    minModelBytes: bytes(0),
    compiled: check.boolean,
    perJobBytes: bytes(1),
    max: check.orInfinity(check.integer(1)),
  },
  ['freeBytes'],
);

/** As `deriveConcurrency`, with the reason. */
export function explainConcurrency(options: ConcurrencyOptions): Concurrency {
  const given = checkOptions(options, 'options');
  const { backend, freeBytes, minModelBytes = 0, compiled, max = 4 } = given;
  const perJobBytes = Math.max(given.perJobBytes ?? 5 * GiB, minModelBytes);

  if (minModelBytes > freeBytes) return { jobs: 0, rule: 'model-too-large', perJobBytes };
  if (compiled) return { jobs: 1, rule: 'compiled', perJobBytes };
  if (NO_DEDICATED_VRAM.includes(backend?.trim().toLowerCase() ?? '')) {
    return { jobs: 1, rule: 'no-dedicated-vram', perJobBytes };
  }
  const jobs = Math.floor(freeBytes / perJobBytes);
  if (jobs < 1) return { jobs: 1, rule: 'minimum', perJobBytes };
  return jobs > max ? { jobs: max, rule: 'maximum', perJobBytes } : { jobs, rule: 'memory', perJobBytes };
}

/** How many jobs a device takes at once: 0 when the model does not fit, else from 1 to `max`. */
export function deriveConcurrency(options: ConcurrencyOptions): number {
  return explainConcurrency(options).jobs;
}
