// BullMQ and its Redis client are the user's to install.
import { dirname } from 'node:path';
import { VramkitError } from '../errors';

const REMEDY = 'Run `npm install bullmq@6 ioredis`.';

function locate(name: string, paths?: string[]): string {
  try {
    return require.resolve(name, paths && { paths });
  } catch (cause) {
    const message = `vramkit/bullmq needs the package ${name}, which is not installed. ${REMEDY}`;
    throw new VramkitError('MISSING_DEPENDENCY', message, { cause });
  }
}

const bullmqFolder = dirname(locate('bullmq'));
const bullmq = require('bullmq') as typeof import('bullmq');
if (!bullmq.RedisQueueBackend || !bullmq.createRedisBackend) {
  const message = `vramkit/bullmq needs bullmq 6.9 or later, and the one in ${bullmqFolder} is older. ${REMEDY}`;
  throw new VramkitError('MISSING_DEPENDENCY', message);
}

/** BullMQ loads ioredis only when it has to make the client itself. */
export function needClientFor(connection: unknown): void {
  if (!bullmq.isRedisInstance(connection) && !bullmq.RedisConnection.clientFactory) locate('ioredis', [bullmqFolder]);
}
