import type { Warning } from '../errors';
import { checkPoolOptions } from '../leases/index';
import { readMargins } from '../match/input';
import type { Margins } from '../match/types';
import * as check from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import type { GpuPool } from '../pool';
import { HIGHEST_PRIORITY } from './rank';
import { checkConnection, noUrl } from './secrets';
import type { GpuJobOptions, GpuQueueOptions, GpuWorkerOptions } from './types';

/** Options that BullMQ or the matcher checks. They are listed so that a misspelt one is refused. */
const handedOn = (...names: string[]) => Object.fromEntries(names.map((name) => [name, (value: unknown) => value]));

const timer = check.integer(1, LONGEST_TIMER_MS);
const names = check.arrayOf(check.name);

export const checkQueueName = noUrl(
  check.satisfying<string>(
    'text that is not empty and has no ":"',
    (value) => typeof value === 'string' && /^[^:]+$/.test(value),
  ),
);

/** By its shape, so that a pool from another copy of the package will do. */
export const isPool = (value: unknown): value is GpuPool => typeof (value as GpuPool | null)?.acquire === 'function';

/** For an option that people try. As an unknown one, it would get the hint of whichever name is spelt most like it. */
const refused =
  (why: string): check.Check<never> =>
  (value, field) => {
    throw check.invalid(field, `nothing here: ${why}`, value);
  };
const oneCard = refused('a job of a fleet runs on one card, and asks with vram or requires.gpu');
const underRequires = refused('it goes under requires');

const JOB = {
  gpu: oneCard,
  gpus: oneCard,
  tags: underRequires,
  arch: underRequires,
  os: underRequires,
  repeat: refused('a fleet has no job schedulers'),
  priority: check.integer(-HIGHEST_PRIORITY, HIGHEST_PRIORITY),
  timeoutMs: timer,
  limit: check.boolean,
  delay: check.number(0),
  attempts: check.integer(0),
  ...handedOn('vram', 'ram', 'cpus', 'host', 'cwd', 'requires'),
  ...handedOn('backoff', 'lifo', 'timestamp', 'removeOnComplete', 'removeOnFail', 'keepLogs', 'stackTraceLimit'),
  ...handedOn('sizeLimit', 'deduplication', 'telemetry', 'parent', 'failParentOnFailure', 'continueParentOnFailure'),
  ...handedOn('ignoreDependencyOnFailure', 'removeDependencyOnFailure'),
};

export const checkJobOptions = check.object({ ...JOB, jobId: check.name }) as check.Check<GpuJobOptions>;

const COMMON = {
  connection: checkConnection,
  prefix: check.name,
  margins(value: unknown) {
    readMargins(value as Margins);
    return value;
  },
  onWarning: check.callback<(warning: Warning) => void>(),
  ...handedOn('skipVersionCheck', 'skipWaitingForReady', 'telemetry', 'settings'),
};

export const checkQueueOptions = noUrl(
  check.object(
    {
      ...COMMON,
      defaultJobOptions: check.object(JOB),
      simulated: check.boolean,
      ...handedOn('streams', 'skipMetasUpdate', 'jobsAddedMetricAttributes'),
    },
    ['connection'],
  ),
) as check.Check<GpuQueueOptions>;

export const checkWorkerOptions = noUrl(
  check.object(
    {
      ...COMMON,
      host: check.name,
      aliases: names,
      tags: names,
      mountRoots: names,
      pool: (value, field) => (isPool(value) ? value : checkPoolOptions(value, field)),
      concurrency: check.integer(1),
      timeoutMs: timer,
      limit: check.boolean,
      zombieTtlMs: timer,
      heartbeatMs: timer,
      // BullMQ would refuse these only when the first job is due.
      drainDelay: check.number(0.001, LONGEST_TIMER_MS / 1000),
      lockDuration: timer,
      stalledInterval: timer,
      maxStalledCount: check.number(0),
      maxStartedAttempts: check.number(0),
      limiter: check.object({ max: check.integer(1), duration: check.number(1) }, ['max', 'duration']),
      ...handedOn('name', 'metrics', 'removeOnComplete', 'removeOnFail', 'skipStalledCheck', 'skipLockRenewal'),
      ...handedOn('lockRenewTime', 'runRetryDelay'),
    },
    ['connection'],
  ),
) as check.Check<GpuWorkerOptions>;
