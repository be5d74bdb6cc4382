import '../esm-bundle';
import { emitWarning, type Warning } from '../errors';
import { callback, number, object } from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { checkProbe } from '../probe/check-probe';
import type { Probe } from '../probe/types';
import { renderMetrics } from './page';
import { readHost, unseenWarnings } from './reading';

export { CONTENT_TYPE as metricsContentType } from './page';

export { registerPoolMetrics } from './pool-metrics';

export interface MetricsOptions {
  /** Read these cards, and the leases of this process's pools that have the same probe. Default: the host's. */
  probe?: Probe;
  /** How long the driver may take before the page says `vramkit_probe_up 0`. Default, and at most: 10000. */
  timeoutMs?: number;
  /** Hears each warning that the reading before did not have. Default: `process.emitWarning`. */
  onWarning?: (warning: Warning) => void;
}

const checkOptions = object({
  probe: checkProbe,
  timeoutMs: number(1, LONGEST_TIMER_MS),
  onWarning: callback<(warning: Warning) => void>(),
});

/** This host's cards, leases and waiters in Prometheus's text format. A driver that fails shows on the page. */
export async function metricsText(options?: MetricsOptions): Promise<string> {
  const { probe, timeoutMs, onWarning = emitWarning } = checkOptions(options, 'options');
  const reading = await readHost(timeoutMs, probe);
  for (const warning of unseenWarnings(reading)) onWarning(warning);
  return renderMetrics(reading);
}
