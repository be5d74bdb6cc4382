import { VramkitError, type Warning } from '../errors';
import { checkKey } from '../history/index';
import { checkPriority, checkVram, type Lease, LONGEST_LABEL } from '../leases/index';
import * as check from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import type { GpuPool } from '../pool';
import { checkDeviceName } from '../probe/device-names';

export const DEFAULT_KEEP_PRIORITY_MS = 60_000;

const span = check.orInfinity(check.number(0, Number.MAX_SAFE_INTEGER));

export const checkName = check.satisfying<string>(
  `text of 1 to ${LONGEST_LABEL} characters`,
  (value) => typeof value === 'string' && value !== '' && value.length <= LONGEST_LABEL,
);

const DEFAULTS = { idleTtlMs: span, keepPriorityMs: span, finishLoads: check.boolean };

export const checkCacheOptions = check.object(
  {
    // By its shape, so that a pool from another copy of the package will do.
    pool: check.satisfying<GpuPool>(
      'a pool from `await GpuPool.create()`',
      (value) => typeof (value as GpuPool | null)?.acquireWith === 'function',
    ),
    ...DEFAULTS,
    backfillMs: span,
    onWarning: check.callback<(warning: Warning) => void>(),
  },
  ['pool'],
);

export const checkUseOptions = check.object({ signal: check.signal, timeoutMs: span, priority: checkPriority });

export const checkArgs = check.arrayOf((value, field) =>
  Number.isFinite(value) ? String(value) : check.text(value, field),
);

export function checkStopCommand(value: unknown, field: string): [string, ...string[]] {
  const [command, ...args] = checkArgs(value, field);
  return [check.name(command, `${field}[0]`), ...args];
}

export const checkHealthPath = check.matching('a path such as /health', /^\/[!-~]*$/);

const COMMON = {
  ...DEFAULTS,
  vram: checkVram,
  pinned: check.boolean,
  gpus: check.integer(1),
  devices: check.arrayOf(checkDeviceName),
  priority: checkPriority,
  loadTimeoutMs: check.orInfinity(check.number(1, Number.MAX_SAFE_INTEGER)),
  key: checkKey,
  concurrency: check.orInfinity(check.integer(1)),
  busy: check.callback<(model: unknown) => unknown>(),
};

const checkInProcess = check.object(
  {
    ...COMMON,
    load: check.callback<(lease: Lease, signal: AbortSignal) => unknown>(),
    unload: check.callback<(model: unknown) => unknown>(),
    external: check.boolean,
  },
  ['vram', 'load', 'unload'],
);

const checkServer = check.object(
  {
    ...COMMON,
    command: check.name,
    args: check.satisfying<(address: { port: number }) => unknown>(
      "a function of the port, such as ({ port }) => ['--port', port]",
      (value) => typeof value === 'function',
    ),
    health: checkHealthPath,
    env: (value, field) => check.record(value, field) as NodeJS.ProcessEnv,
    cwd: check.name,
    graceMs: check.number(0, LONGEST_TIMER_MS),
    stop: (value, field) =>
      typeof value === 'function' ? (value as (address: { port: number }) => unknown) : checkStopCommand(value, field),
    onOutput: check.callback<(text: string) => void>(),
  },
  ['vram', 'command', 'args'],
);

export type InProcessSettings = ReturnType<typeof checkInProcess>;
export type ServerSettings = ReturnType<typeof checkServer>;
export type ModelSettings = InProcessSettings | ServerSettings;

export function checkDefinition(value: unknown, field: string): ModelSettings {
  const { load, command } = check.record(value, field);
  if ((load === undefined) === (command === undefined)) {
    const choice = 'load and unload, for a model in this process, or command and args, for a server';
    throw new VramkitError('INVALID_OPTION', `${field}: give either ${choice}`);
  }
  return (load === undefined ? checkServer : checkInProcess)(value, field);
}
