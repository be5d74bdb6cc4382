import { createHash } from 'node:crypto';
import {
  type BackendFactory,
  createRedisBackend,
  QueueKeys,
  type QueueOptions,
  type RedisClient,
  RedisQueueBackend,
} from 'bullmq';
import { needClientFor } from '../peers';

/** So job ids are unique, `new QueueEvents(name)` hears every job, and a rate limit holds for the whole fleet. */
const SHARED_BY_CLASSES = ['id', 'events', 'limiter'];

export interface Script {
  name: string;
  lua: string;
}

/** In `lua`, `fleet` is the prefix of our own keys, and `now()` is Redis's clock, which all hosts agree on. */
export function script(body: string): Script {
  const lua = `
    local fleet = KEYS[1]
    local function now()
      local time = redis.call('TIME')
      return time[1] * 1000 + math.floor(time[2] / 1000)
    end
    ${body}`;
  return { name: `vramkit:${createHash('sha256').update(lua).digest('hex').slice(0, 16)}`, lua };
}

/** One fleet's connection to Redis, which the queues of all its classes share. */
export class Link {
  readonly #name: string;
  readonly #keys: QueueKeys;
  readonly #root: RedisQueueBackend;
  readonly #defined = new Set<Script>();
  #client: RedisClient | undefined;

  constructor(name: string, options: QueueOptions, onError: (error: unknown) => void, blocking = false) {
    needClientFor(options.connection);
    this.#name = name;
    this.#keys = new QueueKeys(options.prefix);
    this.#root = createRedisBackend(name, options, { withBlockingConnection: blocking });
    this.#root.on('error', onError);
  }

  get connected(): boolean {
    return this.#client?.status === 'ready';
  }

  async ready(): Promise<void> {
    await this.#root.waitUntilReady();
    this.#client = await this.#root.client;
  }

  /** One of our own keys. */
  key(part: string): string {
    return this.#keys.toKey(this.#name, `vramkit:${part}`);
  }

  queueName(classId: string): string {
    return `${this.#name}.${classId}`;
  }

  /** What the keys of a class's queue begin with, before the class's id. */
  get classPrefix(): string {
    return this.#keys.getQueueQualifiedName(this.queueName(''));
  }

  /** For a class's Queue or Worker. */
  readonly backendFactory: BackendFactory<RedisQueueBackend> = (name, options) => {
    const toKey = (type: string) => this.#keys.toKey(SHARED_BY_CLASSES.includes(type) ? this.#name : name, type);
    const keys = Object.fromEntries(Object.keys(this.#keys.getKeys(name)).map((type) => [type, toKey(type)]));
    return new RedisQueueBackend(this.#root.connection, name, keys, toKey, options, undefined, false);
  };

  async run<T>(what: Script, ...args: (string | number)[]): Promise<T> {
    this.#client ??= await this.#root.client;
    if (!this.#defined.has(what)) this.#client.defineCommand(what.name, { numberOfKeys: 1, lua: what.lua });
    this.#defined.add(what);
    return this.#client.runCommand(what.name, [this.key(''), ...args]);
  }

  /** Blocks until one of these sorted sets has a member, takes it, and names the set. */
  async popAny(keys: string[], timeoutS: number): Promise<string | undefined> {
    const client = await this.#root.blockingClient;
    // BullMQ's type has one key; the command and the clients take several.
    return (await client?.bzpopmin(keys as unknown as string, timeoutS))?.[0];
  }

  async close(force: boolean): Promise<void> {
    // A polite QUIT would wait behind the blocking call, or for a Redis that is away.
    await this.#root.blockingConnection?.close(true);
    await this.#root.close(force || !this.connected);
  }
}
