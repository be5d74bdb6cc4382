// One entry of the config at work: its definition in the model cache, and the way of a request through that cache.
import { Agent } from 'node:http';
import { abortable } from '../abortable';
import { messageOf } from '../errors';
import type { ModelCache, ModelServer } from '../models/index';
import { PORT } from './config/entries';
import type { CommandEntry, Config, Entry, OutsideEntry } from './config/types';
import type { Exchange } from './http/exchange';
import { Refusal, refusalFor } from './http/refusals';
import { relay, type Target } from './http/relay';
import { type Adapter, asking } from './outside/adapter';
import { KINDS } from './outside/kinds';
import { isDown, OutsideServer } from './outside/outside-server';
import { Strays, type Surroundings } from './outside/strays';

/** llama-server and uvicorn close an idle connection after 5 s. */
const IDLE_CONNECTION_MS = 4000;
/** The same failure is logged again after this long. */
const REPEAT_MS = 10_000;

export interface Context extends Surroundings {
  config: Config;
  /** Aborts when vramkit begins to stop. */
  stopping: AbortSignal;
  /** Hears what the servers that we start print. */
  onOutput?(name: string, text: string): void;
}

/** Thrown within a call, since the cache learns a model's size and health only from calls that succeed. */
const UNSUCCESSFUL = new Error('the server refused the request, or the client has gone');

export class Backend {
  readonly entry: Entry;
  /** Only an outside server has one. */
  readonly adapter: Adapter | undefined;
  readonly #context: Context;
  readonly #strays: Strays | undefined;
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_CONNECTION_MS });
  #waiting = 0;
  #logged = { line: '', atMs: 0 };

  constructor(entry: Entry, context: Context) {
    this.entry = entry;
    this.#context = context;
    if ('command' in entry) {
      defineCommand(entry, context);
      return;
    }
    this.adapter = KINDS[entry.kind](asking(entry.url));
    const server = new OutsideServer(this.adapter, context.clock);
    defineOutside(entry, server, context.cache);
    context.stopping.addEventListener('abort', () => server.stop());
    this.#strays = new Strays({ ...entry, fields: { ...context.config.defaults, ...entry.fields } }, server, context);
    if (!entry.fields.pinned) void this.#strays.watch(context.stopping);
  }

  /** Passes a request on once the model has its lease, and keeps the model in use until the answer has ended. */
  async serve(exchange: Exchange, body: Buffer): Promise<void> {
    try {
      // A server that has just died refuses the connection. The cache then starts another, which gets one try.
      await this.#use(exchange, body).catch((error) => {
        if (isDown(error) && !this.adapter) return this.#use(exchange, body);
        throw error;
      });
    } catch (error) {
      if (error !== UNSUCCESSFUL && !exchange.signal.aborted) throw this.#refusal(error);
    }
  }

  /** Passes a request to an outside server with no lease. `body` is undefined if it has not been read. */
  async look(exchange: Exchange, body?: Buffer): Promise<void> {
    const { url } = this.entry as OutsideEntry;
    await relay(exchange, body, { url }, this.#context.config.limits).catch((error) => {
      throw this.#refusal(error);
    });
  }

  /** The names of an outside server's models. Undefined if it does not answer, which is logged. */
  async models(): Promise<[string, ...string[]][] | undefined> {
    return (this.adapter?.models?.() ?? Promise.resolve([])).catch((error) => void this.#refusal(error));
  }

  /** Logs the cause, once if many requests fail of it in a row. */
  #refusal(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    const { name } = this.entry;
    const { log, clock } = this.#context;
    const line = `a request to ${name} failed: ${messageOf(error)}`;
    if (line !== this.#logged.line || clock.now() > this.#logged.atMs + REPEAT_MS) {
      this.#logged = { line, atMs: clock.now() };
      log(line);
    }
    return refusalFor(error, name);
  }

  async #use(exchange: Exchange, body: Buffer): Promise<void> {
    const { entry } = this;
    const { signal, response } = exchange;
    const { cache, config } = this.#context;
    const { maxWaiting, waitTimeoutMs } = config.limits;
    if (this.#waiting >= maxWaiting) {
      throw new Refusal(429, 'queue_full', `${maxWaiting} requests wait for "${entry.name}" already (maxWaiting).`);
    }
    let hasEntered = false;
    const pass = async (server: ModelServer) => {
      hasEntered = true;
      this.#waiting--;
      const target: Target = 'url' in entry ? { url: entry.url } : { url: new URL(server.url), agent: this.#agent };
      await relay(exchange, body, target, config.limits);
      if (signal.aborted || response.statusCode >= 400) throw UNSUCCESSFUL;
    };
    this.#waiting++;
    try {
      const timeoutMs = Math.max(0, waitTimeoutMs - (this.#strays ? await this.#clearStray(this.#strays, signal) : 0));
      await cache.use(entry.name, pass, { signal, timeoutMs });
    } finally {
      if (!hasEntered) this.#waiting--;
    }
  }

  /** Resolves with the time that it took. */
  async #clearStray(strays: Strays, signal: AbortSignal): Promise<number> {
    const { clock } = this.#context;
    const startMs = clock.now();
    await abortable(strays.clearForRequest(), signal);
    return clock.now() - startMs;
  }
}

function defineCommand(entry: CommandEntry, { cache, config, onOutput }: Context): void {
  const { name, fields, command, stop, cwd, health, graceMs } = entry;
  const withPort = (words: string[], port: number) => words.map((word) => word.replaceAll(PORT, String(port)));
  const withheld = Object.fromEntries(config.keyVariables.map((variable) => [variable, undefined]));
  cache.define(name, {
    ...fields,
    command: command[0],
    args: ({ port }) => withPort(command.slice(1), port),
    stop: stop && (({ port }) => withPort(stop, port)),
    env: { ...withheld, ...entry.env },
    cwd,
    health,
    graceMs,
    onOutput: onOutput && ((text) => onOutput(name, text)),
  });
}

function defineOutside({ name, fields }: OutsideEntry, server: OutsideServer, cache: ModelCache): void {
  cache.define(name, {
    ...fields,
    external: true,
    load: () => server.load(),
    unload: () => server.unload(),
    busy: () => server.isBusy(),
  });
}
