// The host's metrics, and those of each model.
import type { ServerResponse } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import { metricsContentType, metricsText } from '../../metrics/index';
import type { ModelStatus } from '../../models/index';
import type { Context } from '../backend';

const FIGURES: [typeof Gauge | typeof Counter, string, string, (model: ModelStatus) => number][] = [
  [Gauge, 'loaded', 'Whether the model is loaded.', ({ state }) => Number(state === 'loaded' || state === 'draining')],
  [Gauge, 'running_requests', 'Requests that the model is answering.', ({ inUse }) => inUse],
  [Gauge, 'waiting_requests', 'Requests that wait for the model.', ({ waiting }) => waiting],
  [Counter, 'loads_total', 'How often the model has been loaded.', ({ loads }) => loads],
];

export async function sendMetrics(response: ServerResponse, { cache, log }: Context): Promise<void> {
  const registry = new Registry();
  const models = cache.status();
  for (const [Metric, name, help, figureOf] of FIGURES) {
    const metric = new Metric({ name: `vramkit_model_${name}`, help, labelNames: ['model'], registers: [registry] });
    for (const model of models) metric.inc({ model: model.name }, figureOf(model));
  }
  const pages = await Promise.all([metricsText({ onWarning: ({ message }) => log(message) }), registry.metrics()]);
  response.writeHead(200, { 'content-type': metricsContentType }).end(pages.join('\n'));
}
