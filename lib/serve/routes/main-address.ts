// The main address: OpenAI's API, with each request routed by its model.
import { nearest } from '../../text/nearest';
import { shorten } from '../../text/printable';
import type { Backend, Context } from '../backend';
import { type BodyReader, modelIn } from '../http/body';
import { decodePath, type Exchange, sendJson } from '../http/exchange';
import type { Routes } from '../http/listener';
import { Refusal } from '../http/refusals';
import { sendMetrics } from './metrics';

const MODELS = '/v1/models';

interface Model {
  /** All that it goes by. The first is the one that is listed. */
  names: [string, ...string[]];
  backend: Backend;
}

export class MainAddress implements Routes {
  readonly #backends: Backend[];
  readonly #bodies: BodyReader;
  readonly #context: Context;
  readonly #started: Model[];
  readonly #created = Math.floor(Date.now() / 1000);

  constructor(backends: Backend[], bodies: BodyReader, context: Context) {
    this.#backends = backends;
    this.#bodies = bodies;
    this.#context = context;
    this.#started = backends.flatMap((backend) => (backend.adapter ? [] : { names: [backend.entry.name], backend }));
  }

  async answer(exchange: Exchange): Promise<void> {
    const { request, response, path, webSocket } = exchange;
    if (request.method === 'POST' || webSocket) {
      const body = await this.#bodies.read(exchange);
      const query = webSocket && new URLSearchParams(request.url?.slice(path.length));
      const { backend } = await this.#find(query ? (query.get('model') ?? '') : modelIn(request, body));
      return backend.serve(exchange, body);
    }

    if (request.method === 'GET' || request.method === 'HEAD') {
      if (path === '/health') return sendJson(response, 200, { status: 'ok' });
      if (path === '/status') return sendJson(response, 200, { models: this.#context.cache.status() });
      if (path === '/metrics') return sendMetrics(response, this.#context);
      if (path === MODELS || path === `${MODELS}/`) {
        return sendJson(response, 200, { object: 'list', data: (await this.#all()).models.map(this.#describe) });
      }
      if (path.startsWith(`${MODELS}/`)) {
        return sendJson(
          response,
          200,
          this.#describe(await this.#find(decodePath(path.slice(MODELS.length + 1)) ?? '')),
        );
      }
    }
    const routes = `GET ${MODELS}, /health, /status and /metrics, and any POST that names a model`;
    throw new Refusal(404, 'unknown_route', `There is no such route. This address takes ${routes}.`);
  }

  readonly #describe = ({ names: [id] }: Model) => ({
    id,
    object: 'model',
    created: this.#created,
    owned_by: 'vramkit',
  });

  /** An outside server that does not answer has no models for now, and is among the `silent`. */
  async #all(): Promise<{ models: Model[]; silent: Backend[] }> {
    const lists = await Promise.all(
      this.#backends.map(async (backend) => ({ backend, listed: await backend.models() })),
    );
    const outside = lists.flatMap(({ backend, listed = [] }) => listed.map((names) => ({ names, backend })));
    return {
      models: [...this.#started, ...outside],
      silent: lists.flatMap(({ backend, listed }) => (listed ? [] : backend)),
    };
  }

  async #find(name: string): Promise<Model> {
    const isIt = ({ names }: Model) => names.includes(name);
    const started = this.#started.find(isIt);
    if (started) return started;
    const { models, silent } = await this.#all();
    const model = models.find(isIt);
    if (model) return model;
    const listed = models.map(({ names }) => names[0]);
    const hints = silent.map(({ entry }) => ` "${entry.name}" does not answer, so its models are unknown.`);
    if (this.#backends.some(({ entry }) => entry.name === name))
      hints.push(` That is the name of a server, and ${MODELS} lists the models.`);
    else if (listed.length > 0) hints.push(` The nearest is "${nearest(name, listed)}".`);
    throw new Refusal(404, 'model_not_found', `There is no model "${shorten(name, 200)}".${hints.join('')}`);
  }
}
