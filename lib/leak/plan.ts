// From checked options to all that a live run needs. Whatever can be refused is refused here, before anything starts.
import { formatDuration } from '../text/quantities';
import { maskedUrl } from '../text/url';
import type { Spell } from './check-options';
import { type Limits, limitsOf } from './limits';
import { type Endpoint, endpointOf } from './load/endpoint';
import { httpLoad } from './load/http-load';
import type { LeakTestOptions } from './options';
import { FEWEST_SAMPLES } from './slope-gate';

export const DEFAULTS = {
  durationMs: 1_200_000,
  rpm: 60,
  pollMs: 10_000,
  cooldownMs: 30_000,
  maxInFlight: 1000,
  requestTimeoutMs: 600_000,
  startTimeoutMs: 600_000,
};

export type Plan = LeakTestOptions &
  typeof DEFAULTS & {
    limits: Limits;
    target: string | null;
    service?: Endpoint;
    health?: Endpoint;
    metrics?: Endpoint;
    /** What the user should hear before waiting for the run. */
    notes: string[];
  };

export async function planRun(options: LeakTestOptions, spell: Spell): Promise<Plan> {
  const { url, headers, healthUrl, metricsUrl, command, pid } = options;
  const service = url === undefined ? undefined : endpointOf(url, spell('url'), { headers });
  const beside = (address: string | undefined, field: string) =>
    address === undefined ? undefined : endpointOf(address, field, { base: service });
  return {
    ...DEFAULTS,
    ...options,
    limits: limitsOf(options),
    // A command's arguments may hold secrets, and a report is passed around.
    target: url ? maskedUrl(url) : (command?.[0] ?? (pid ? `process ${pid}` : null)),
    service,
    health: beside(healthUrl, spell('healthUrl')),
    metrics: beside(metricsUrl, spell('metricsUrl')),
    load: service ? await httpLoad(service, options) : options.load,
    notes: plannedNotes(options, spell),
  };
}

/** Notes for the options among `names` that were given and can do nothing. */
export function idleOptions(options: LeakTestOptions, names: string[], reason: string, spell: Spell): string[] {
  const given = (names as (keyof LeakTestOptions)[]).filter((name) => options[name] !== undefined);
  return given.map((name) => `${spell(name)} has no effect: ${reason}.`);
}

function plannedNotes(options: LeakTestOptions, spell: Spell): string[] {
  const { durationMs, pollMs } = { ...DEFAULTS, ...options };
  const { warmupMs } = limitsOf(options);
  const pacing = ['rpm', 'cooldownMs', 'maxInFlight', 'requestTimeoutMs', 'maxFailedPercent'];
  const notes = options.url || options.load ? [] : idleOptions(options, pacing, 'the test makes no load', spell);
  if ((durationMs - warmupMs) / pollMs + 1 < FEWEST_SAMPLES) {
    const needed = formatDuration(warmupMs + FEWEST_SAMPLES * pollMs);
    notes.push(`The run is too short to pass: with this warm-up and time between readings, the slope needs ${needed}.`);
  }
  return notes;
}
