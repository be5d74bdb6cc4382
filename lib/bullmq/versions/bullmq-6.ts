// BullMQ 6 takes a back end, through which a class's queue gets the fleet's keys and connection.
import {
  type BackendFactory,
  createRedisBackend,
  type Job,
  Queue,
  QueueKeys,
  RedisQueueBackend,
  type WorkerOptions,
} from 'bullmq';
import { needClientFor } from '../peers';
import { type Adapter, type AdapterSettings, ManualWorker } from './adapter';

class Worker6 extends ManualWorker {
  constructor(name: string, options: WorkerOptions, backendFactory: BackendFactory<RedisQueueBackend>) {
    super(name, null, { ...options, autorun: false }, backendFactory);
  }

  /** A back end that shares its connection never counts as closed. Early versions then retry a job's outcome for ever. */
  override close(force?: boolean): Promise<void> {
    this.backend.closing ??= Promise.resolve();
    return super.close(force);
  }

  promote(jobId: string): Promise<unknown> {
    return this.backend.promote(jobId);
  }

  rateLimitTtl(): Promise<number> {
    return this.backend.getRateLimitTtl(this.opts.limiter?.max);
  }

  protected processOne(job: Job): Promise<unknown> {
    return this.processJob(job, job.token as string, () => false);
  }
}

export function adapterFor6({ name, options, blocking, keyOf, onRemoved, onError }: AdapterSettings): Adapter {
  needClientFor(options.connection);
  const root = createRedisBackend(name, options, { withBlockingConnection: blocking }).on('error', onError);
  const { connection, blockingConnection } = root;
  const backendFactory: BackendFactory<RedisQueueBackend> = (queueName, classOptions) => {
    const toKey = (part: string) => keyOf(queueName, part);
    const keys = Object.fromEntries(Object.keys(new QueueKeys().getKeys(queueName)).map((part) => [part, toKey(part)]));
    return new RedisQueueBackend(connection, queueName, keys, toKey, classOptions, undefined, false);
  };
  return {
    connection,
    blockingConnection,
    runCommand: (client, command, args) => client.runCommand(command, args),
    openQueue: (queueName, classOptions) =>
      new Queue(queueName, classOptions, backendFactory).on('removed', () => onRemoved(queueName)),
    openWorker(queueName, classOptions) {
      const worker = new Worker6(queueName, classOptions, backendFactory);
      // A job tells whoever fetched it.
      (worker as NodeJS.EventEmitter).on('removed', () => onRemoved(queueName));
      return worker;
    },
  };
}
