import type { Warning } from '../errors';
import { checkKey } from '../history/index';
import {
  arrayOf,
  boolean,
  callback,
  integer,
  number,
  object,
  oneOf,
  orInfinity,
  satisfying,
  signal,
} from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { parseSize } from '../options/size';
import { checkProbe } from '../probe/check-probe';
import { checkDeviceName } from '../probe/device-names';
import { LONGEST_LABEL } from './model/entries';
import type { Lease, Standing } from './types';

const limit = orInfinity(integer(1));
const span = orInfinity(number(0, Number.MAX_SAFE_INTEGER));
const devices = arrayOf(checkDeviceName);

export const checkScope = oneOf(['auto', 'host', 'process']);
export const checkPlacement = oneOf(['pack', 'spread']);
export const checkPriority = number(-Number.MAX_SAFE_INTEGER, Number.MAX_SAFE_INTEGER);
export const checkLabel = satisfying<string>(
  `text of at most ${LONGEST_LABEL} characters`,
  (value) => typeof value === 'string' && value.length <= LONGEST_LABEL,
);

export const checkPoolOptions = object({
  devices,
  minFree: parseSize,
  margin: parseSize,
  workersPerDevice: limit,
  maxWorkers: limit,
  maxWaiting: orInfinity(integer(0)),
  threadsPerWorker: integer(1),
  acquireTimeoutMs: span,
  pollIntervalMs: number(1, LONGEST_TIMER_MS),
  backfillMs: span,
  settleMs: span,
  indices: boolean,
  placement: checkPlacement,
  scope: checkScope,
  probe: checkProbe,
  onWarning: callback<(warning: Warning) => void>(),
});

export const checkVram = (value: unknown, field: string) => (value === 'auto' ? value : parseSize(value, field));

export const checkRequest = object({
  vram: checkVram,
  key: checkKey,
  gpus: integer(1),
  devices,
  priority: checkPriority,
  resident: boolean,
  placement: checkPlacement,
  onEvict: callback<(lease: Lease) => unknown>(),
  enforce: boolean,
  graceMs: span,
  limit: satisfying<boolean | 'count'>(
    "true, false or 'count'",
    (value) => typeof value === 'boolean' || value === 'count',
  ),
  label: checkLabel,
  timeoutMs: span,
  signal,
  onWait: callback<(standing: Standing) => void>(),
});

export const checkResizeOptions = object({ timeoutMs: span, signal, freed: boolean });
export const checkReleaseOptions = object({ freed: boolean });

export const checkDrainOptions = object({ timeoutMs: span });

export type PoolSettings = ReturnType<typeof checkPoolOptions>;
export type CheckedRequest = ReturnType<typeof checkRequest>;
