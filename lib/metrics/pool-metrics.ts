// What one pool's requests came to, in the user's own prom-client registry.
import { Counter, Histogram, type Registry } from 'prom-client';
import type { PoolEvents } from '../leases/index';
import { satisfying } from '../options/check';
import type { GpuPool } from '../pool';
import { printable } from '../text/printable';

/** From 10 ms to an hour. */
const BUCKETS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600];
/** Each label makes dozens of series, so one that differs for every request would fill the process and Prometheus. */
const MOST_LABELS = 100;

type Labels = 'label' | 'outcome';

const registered = new WeakMap<GpuPool, WeakSet<Registry>>();

const having = <T>(expected: string, method: string) =>
  satisfying<T>(expected, (value) => typeof (value as Record<string, unknown> | null)?.[method] === 'function');

/** Several pools may share a registry, and then share its metrics. */
function metricsIn(registry: Registry) {
  const settings = (name: string, help: string) => ({
    name,
    help,
    labelNames: ['label', 'outcome'],
    registers: [registry],
  });
  const histogram = (name: string, help: string) =>
    (registry.getSingleMetric(name) ??
      new Histogram({ ...settings(name, help), buckets: BUCKETS })) as Histogram<Labels>;
  const counter = (name: string, help: string) =>
    (registry.getSingleMetric(name) ?? new Counter(settings(name, help))) as Counter<Labels>;
  return {
    waits: histogram('vramkit_pool_wait_seconds', 'How long requests waited until they were granted or refused.'),
    runs: histogram('vramkit_pool_run_seconds', 'How long leases were held.'),
    requests: counter('vramkit_pool_requests_total', 'Requests that were refused, or whose lease has ended.'),
  };
}

/** Records the pool's waiting times, running times and outcomes in a prom-client registry, from now on. A second call does nothing. */
export function registerPoolMetrics(pool: GpuPool, registry: Registry): void {
  having('a GpuPool', 'drain')(pool, 'pool');
  having('a Registry of prom-client', 'getSingleMetric')(registry, 'registry');
  const registries = registered.get(pool) ?? new WeakSet();
  if (registries.has(registry)) return;
  registered.set(pool, registries.add(registry));
  const { waits, runs, requests } = metricsIn(registry);
  const known = new Set<string>();
  const labelsOf = ({ label: given }: PoolEvents['grant' | 'refuse' | 'release'][0], outcome: string) => {
    const label = Buffer.from(printable(given ?? '')).toString();
    if (known.size < MOST_LABELS) known.add(label);
    return { label: known.has(label) ? label : 'other', outcome };
  };

  pool.on('grant', (event) => waits.observe(labelsOf(event, 'granted'), event.waitedMs / 1000));
  pool.on('refuse', (event) => {
    const labels = labelsOf(event, event.code?.toLowerCase().replaceAll('_', '-') ?? 'cancelled');
    waits.observe(labels, event.waitedMs / 1000);
    requests.inc(labels);
  });
  pool.on('release', (event) => {
    const labels = labelsOf(event, event.outcome);
    runs.observe(labels, event.ranMs / 1000);
    requests.inc(labels);
  });
}
