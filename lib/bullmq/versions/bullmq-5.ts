// BullMQ 5 has no back ends. A class's queue is lent the fleet's connection, and has its keys replaced. The types here
// are BullMQ 6's, so what only version 5 has is declared below.
import { EventEmitter } from 'node:events';
import {
  isRedisInstance,
  type Job,
  Queue,
  type QueueOptions,
  type RedisClient,
  RedisConnection,
  type WorkerOptions,
} from 'bullmq';
import { type Adapter, type AdapterSettings, ManualWorker } from './adapter';

/** What a subclass of version 5's Queue or Worker inherits. */
interface QueueBase5 {
  keys: Record<string, string>;
  toKey(part: string): string;
  createScripts(): void;
  scripts: { promote(jobId: string): Promise<void>; getRateLimitTtl(maxJobs?: number): Promise<number> };
}

interface Worker5Base extends QueueBase5 {
  /** Resolves to the worker's blocking client. */
  waitUntilReady(): Promise<RedisClient>;
  processJob(job: Job, token: unknown, fetchNext: () => boolean, inProgress: Set<unknown>): Promise<unknown>;
}

/** Closing drops a connection's listeners. One that had not connected yet then emits an error, which would throw. */
class Connection5 extends RedisConnection {
  override emit(event: string, ...args: unknown[]): boolean {
    return this.listenerCount(event) > 0 && super.emit(event, ...args);
  }
}

/** Version 5 takes the class of a queue's connection. This one's instances use `connection`, and leave it open. */
function lend(connection: RedisConnection): never {
  return class extends EventEmitter {
    readonly client = connection.client;
    readonly redisVersion = connection.redisVersion;
    readonly databaseType = connection.databaseType;
    closing = false;
    async close() {
      this.closing = true;
    }
    async disconnect() {}
  } as never;
}

function replaceKeys(queue: Queue | ManualWorker, { keyOf, onRemoved }: AdapterSettings): void {
  const base = queue as unknown as QueueBase5;
  base.toKey = (part) => keyOf(queue.name, part);
  base.keys = Object.fromEntries(Object.keys(base.keys).map((part) => [part, base.toKey(part)]));
  base.createScripts();
  (queue as NodeJS.EventEmitter).on('removed', () => onRemoved(queue.name));
}

class Queue5 extends Queue {
  readonly #settings: AdapterSettings;

  constructor(name: string, options: QueueOptions, connection: RedisConnection, settings: AdapterSettings) {
    super(name, options, lend(connection));
    this.#settings = settings;
    replaceKeys(this, settings);
  }

  /** In older versions only a job's own `remove` emits `removed`. */
  override async remove(...args: Parameters<Queue['remove']>): Promise<number> {
    const code = await super.remove(...args);
    this.#settings.onRemoved(this.name);
    return code;
  }
}

class Worker5 extends ManualWorker {
  readonly #base = this as unknown as Worker5Base;

  constructor(name: string, options: WorkerOptions, connection: RedisConnection, settings: AdapterSettings) {
    // `connection` has checked Redis's version. A second check that `close` cuts short would be an unhandled rejection.
    super(name, null, { ...options, autorun: false, skipVersionCheck: true }, lend(connection));
    replaceKeys(this, settings);
    // Every worker opens a connection to block on, which this one never does. Its errors are emitted.
    this.#base.waitUntilReady().then(
      (client) => client.disconnect(),
      () => {},
    );
  }

  promote(jobId: string): Promise<unknown> {
    return this.#base.scripts.promote(jobId);
  }

  rateLimitTtl(): Promise<number> {
    return this.#base.scripts.getRateLimitTtl(this.opts.limiter?.max);
  }

  protected processOne(job: Job): Promise<unknown> {
    return this.#base.processJob(job, job.token, () => false, new Set());
  }
}

export function adapterFor5(settings: AdapterSettings): Adapter {
  const { blocking, options, onError } = settings;
  const { connection: given, skipVersionCheck, skipWaitingForReady } = options;
  const shared = isRedisInstance(given);
  const open = (client: typeof given, more: { shared: boolean; skipWaitingForReady?: boolean }) =>
    new Connection5(client, { blocking, skipVersionCheck, ...more }).on('error', onError);
  const connection = open(given, { shared, skipWaitingForReady });
  return {
    connection,
    blockingConnection: blocking
      ? open(shared ? (given as RedisClient).duplicate() : given, { shared: false })
      : undefined,
    // The client is ioredis itself, or in later versions a wrapper that has `runCommand`.
    runCommand: (client, command, args) =>
      client.runCommand?.(command, args) ?? Reflect.get(client, command).call(client, args),
    openQueue: (name, classOptions) => new Queue5(name, classOptions, connection, settings),
    openWorker: (name, classOptions) => new Worker5(name, classOptions, connection, settings),
  };
}
