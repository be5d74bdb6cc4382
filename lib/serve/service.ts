// `vramkit serve` as a whole: a pool, a model cache, and a listener for each address.
import { messageOf } from '../errors';
import { ModelCache } from '../models/index';
import type { GpuPool } from '../pool';
import { systemClock } from '../process/index';
import { formatDuration } from '../text/quantities';
import { Backend, type Context } from './backend';
import type { Config } from './config/types';
import { BodyReader } from './http/body';
import { Listener } from './http/listener';
import { MainAddress } from './routes/main-address';
import { ownAddress } from './routes/own-address';

export type ServiceOptions = Pick<Context, 'log' | 'onOutput'> & Partial<Pick<Context, 'clock'>>;

export class Service {
  readonly #context: Context;
  readonly #stopping = new AbortController();
  /** Each with the name of its entry, but for the main address. */
  readonly #listeners: { name?: string; listener: Listener }[];

  /** The service closes `pool` when it stops. */
  constructor(config: Config, pool: GpuPool, { log, onOutput, clock = systemClock }: ServiceOptions) {
    const onWarning = ({ message }: { message: string }) => log(message);
    const cache = new ModelCache({ pool, ...config.defaults, finishLoads: true, onWarning });
    cache.on('load', ({ name, loadMs }) => log(`loaded ${name} in ${formatDuration(loadMs)}`));
    cache.on('unload', ({ name, reason }) => log(`unloaded ${name} (${reason})`));
    this.#context = { config, pool, cache, clock, log, onOutput, stopping: this.#stopping.signal };

    const bodies = new BodyReader(config.limits);
    const backends = config.entries.map((entry) => new Backend(entry, this.#context));
    const own = backends.flatMap((backend) => {
      const { name, listen } = backend.entry;
      return listen ? { name, listener: new Listener(listen, config.access, ownAddress(backend, bodies), log) } : [];
    });
    const main = new MainAddress(backends, bodies, this.#context);
    this.#listeners = [{ listener: new Listener(config.listen, config.access, main, log) }, ...own];
  }

  /** Opens every address, or none. Resolves with their URLs, the main one first. */
  async listen(): Promise<{ name?: string; url: string }[]> {
    const urls = [];
    try {
      for (const { name, listener } of this.#listeners) urls.push({ name, url: await listener.listen() });
      return urls;
    } catch (error) {
      await this.stop();
      throw error;
    }
  }

  /** Refuses new and waiting requests, lets the running ones end, and then unloads every model. */
  async stop(): Promise<void> {
    const { cache, pool, log } = this.#context;
    this.#stopping.abort();
    const unloaded = cache.close().catch((error) => log(messageOf(error)));
    await Promise.all([unloaded, ...this.#listeners.map(({ listener }) => listener.close())]);
    await pool.close();
  }

  /** Hurries a stop, by ending the running requests now. */
  cut(): void {
    for (const { listener } of this.#listeners) listener.cut();
  }
}
