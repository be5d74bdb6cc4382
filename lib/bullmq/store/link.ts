import { createHash } from 'node:crypto';
import { type Queue, QueueKeys, type QueueOptions, type RedisClient, type WorkerOptions } from 'bullmq';
import { VramkitError } from '../../errors';
import { printable } from '../../text/printable';
import { BULLMQ_MAJOR } from '../peers';
import type { Adapter, ManualWorker } from '../versions/adapter';
import { adapterFor5 } from '../versions/bullmq-5';
import { adapterFor6 } from '../versions/bullmq-6';

/** So job ids are unique, `new QueueEvents(name)` hears every job, and a rate limit holds for the whole fleet. */
const SHARED_BY_CLASSES = ['id', 'events', 'limiter'];

interface Script {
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

// BullMQ's script for removing a job spells out the key of the class's own stream, whatever key it was given.
const MOVE_EVENTS = script(`
  for _, entry in ipairs(redis.call('XRANGE', ARGV[1], '-', '+')) do redis.call('XADD', ARGV[2], '*', unpack(entry[2])) end
  redis.call('DEL', ARGV[1])`);

/** Redis Cluster puts keys on one node if they have the same text between their first braces. */
const HASH_TAG = /^[^{]*\{[^}]+\}/;

/** One fleet's connection to Redis, which the queues of all its classes share. */
export class Link {
  readonly #name: string;
  readonly #keys: QueueKeys;
  readonly #adapter: Adapter;
  readonly #mayAskInfo: boolean;
  readonly #defined = new Set<Script>();
  #client: RedisClient | undefined;

  constructor(name: string, options: QueueOptions, onError: (error: unknown) => void, blocking = false) {
    this.#name = name;
    this.#keys = new QueueKeys(options.prefix);
    this.#mayAskInfo = !options.skipVersionCheck;
    this.#adapter = (BULLMQ_MAJOR === 5 ? adapterFor5 : adapterFor6)({
      name,
      options,
      blocking,
      onError,
      keyOf: (queueName, part) => this.#keys.toKey(SHARED_BY_CLASSES.includes(part) ? name : queueName, part),
      onRemoved: (queueName) =>
        this.run(MOVE_EVENTS, this.#keys.toKey(queueName, 'events'), this.eventsKey).catch(onError),
    });
  }

  get connected(): boolean {
    return this.#client?.status === 'ready';
  }

  get eventsKey(): string {
    return this.#keys.toKey(this.#name, 'events');
  }

  async ready(): Promise<void> {
    this.#client ??= await this.#connect();
    await this.#adapter.blockingConnection?.client;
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

  openQueue(classId: string, options: QueueOptions): Queue {
    return this.#adapter.openQueue(this.queueName(classId), options);
  }

  openWorker(classId: string, options: WorkerOptions): ManualWorker {
    return this.#adapter.openWorker(this.queueName(classId), options);
  }

  async run<T>(what: Script, ...args: (string | number)[]): Promise<T> {
    this.#client ??= await this.#connect();
    if (!this.#defined.has(what)) this.#client.defineCommand(what.name, { numberOfKeys: 1, lua: what.lua });
    this.#defined.add(what);
    return this.#adapter.runCommand(this.#client, what.name, [this.key(''), ...args]) as Promise<T>;
  }

  /** Blocks until one of these sorted sets has a member, takes it, and names the set. */
  async popAny(keys: string | string[], timeoutS: number): Promise<string | undefined> {
    const client = await this.#adapter.blockingConnection?.client;
    // BullMQ's type has one key. The command takes several, and so do some clients.
    return (await client?.bzpopmin(keys as string, timeoutS))?.[0];
  }

  /** Blocks until the fleet has an event that is newer than `id`. */
  async awaitEventAfter(id: string, timeoutS: number): Promise<void> {
    const client = await this.#adapter.blockingConnection?.client;
    await client?.xread([{ key: this.eventsKey, id }], { BLOCK: timeoutS * 1000, COUNT: 1 });
  }

  async close(force: boolean): Promise<void> {
    // A polite QUIT would wait behind the blocking call, or for a Redis that is away.
    await this.#adapter.blockingConnection?.close(true);
    await this.#adapter.connection.close(force || !this.connected);
  }

  async #connect(): Promise<RedisClient> {
    const client = await this.#adapter.connection.client;
    if (HASH_TAG.test(this.#keys.getQueueQualifiedName(this.#name))) return client;
    if (!client.isCluster && !(this.#mayAskInfo && /^cluster_enabled:1/m.test(await client.info()))) return client;
    const remedy = `Give the queue, its workers and QueueEvents a prefix in braces, such as prefix: '{${this.#name}}'.`;
    throw new VramkitError(
      'INVALID_OPTION',
      printable(`on Redis Cluster, a fleet's keys must share one slot. ${remedy}`),
    );
  }
}
