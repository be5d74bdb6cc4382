// BullMQ and its Redis client are the user's to install. package.json accepts any version, so that it blocks no
// install; the version is checked here, when the subpath is loaded.
import { dirname } from 'node:path';
import { VramkitError } from '../errors';

const REMEDY = 'Run `npm install bullmq@6 ioredis`.';
const OLDEST_MINOR_OF_5 = 58;

function locate(name: string, paths?: string[]): string {
  try {
    return require.resolve(name, paths && { paths });
  } catch (cause) {
    const message = `vramkit/bullmq needs the package ${name}, which is not installed. ${REMEDY}`;
    throw new VramkitError('MISSING_DEPENDENCY', message, { cause });
  }
}

const bullmqFolder = dirname(locate('bullmq'));
const { version } = require('bullmq/package.json') as { version: string };
const [major, minor = 0] = version.split('.').map(Number);
if (major !== 6 && !(major === 5 && minor >= OLDEST_MINOR_OF_5)) {
  const needs = `vramkit/bullmq needs bullmq 6, or 5.${OLDEST_MINOR_OF_5} or a later 5`;
  const remedy = major === 5 ? 'Run `npm install bullmq@5` for the latest 5.' : REMEDY;
  throw new VramkitError('MISSING_DEPENDENCY', `${needs}, and the one in ${bullmqFolder} is ${version}. ${remedy}`);
}

export const BULLMQ_MAJOR = major;

/** BullMQ 6 loads ioredis only when it has to make the client itself. */
export function needClientFor(connection: unknown): void {
  const { isRedisInstance, RedisConnection } = require('bullmq') as typeof import('bullmq');
  if (!isRedisInstance(connection) && !RedisConnection.clientFactory) locate('ioredis', [bullmqFolder]);
}
