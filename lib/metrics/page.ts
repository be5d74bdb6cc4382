import { Gauge, Registry } from 'prom-client';
import { printable } from '../text/printable';
import { CATALOGUE } from './catalogue';
import type { Reading } from './reading';
import { type Labels, samplesOf } from './samples';

/** The `Content-Type` to serve the page with. */
export const CONTENT_TYPE: string = Registry.PROMETHEUS_CONTENT_TYPE;

interface Series {
  labels: Record<string, string>;
  value: number | null;
}

/** As Prometheus will see them, so that two that it takes for the same are the same here. */
function asScraped(labels: Labels): Series['labels'] {
  const wellFormed = (text: string) => Buffer.from(text).toString();
  const present = Object.entries(labels).flatMap(([key, text]) => (text ? [[key, wellFormed(printable(text))]] : []));
  return Object.fromEntries(present);
}

/** A sum with an unknown part is unknown. */
function addUp(reading: Reading): Map<string, Map<string, Series>> {
  const metrics = new Map(Object.keys(CATALOGUE).map((name) => [name, new Map<string, Series>()]));
  for (const [name, part, given] of samplesOf(reading)) {
    const labels = asScraped({ ...given, simulated: reading.simulated ? 'true' : null });
    const key = JSON.stringify(labels);
    const { value: before = 0 } = metrics.get(name)?.get(key) ?? {};
    metrics.get(name)?.set(key, { labels, value: before === null || part === null ? null : before + part });
  }
  return metrics;
}

/** A reading in Prometheus's text format. What is unknown is left out. */
export function renderMetrics(reading: Reading): Promise<string> {
  const registry = new Registry();
  const metrics = addUp(reading);
  for (const [name, help] of Object.entries(CATALOGUE)) {
    const known = [...(metrics.get(name)?.values() ?? [])].filter(({ value }) => value !== null);
    if (known.length === 0) continue;
    const labelNames = [...new Set(known.flatMap(({ labels }) => Object.keys(labels)))];
    const gauge = new Gauge({ name: `vramkit_${name}`, help, labelNames, registers: [registry] });
    for (const { labels, value } of known) gauge.set(labels, value as number);
  }
  return registry.metrics();
}
