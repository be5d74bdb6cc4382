import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { GpuQueue, GpuWorker } from '../../dist/bullmq/index.js';
import { fleet, NAME } from './support/fleet.mjs';

const ADDRESS = 'redis://user:hunter2@127.0.0.1:1/0?token=hunter2';

function thrownBy(action) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

test.for([
  ['name', ADDRESS, {}],
  ['options', NAME, ADDRESS],
  ['options.connection', NAME, { connection: ADDRESS }],
  ['options.connection.host', NAME, { connection: { host: ADDRESS } }],
  ['options.connection.path', NAME, { connection: { path: ADDRESS } }],
  ['options.connection.url', NAME, { connection: { url: 'redis://:hunter2@127.0.0.1:99999' } }],
  ['options.connection.url', NAME, { connection: { url: 'redis://127.0.0.1:1/hunter2@127.0.0.1' } }],
  ['options.connection.url', NAME, { connection: { url: 'reddis://:hunter2@127.0.0.1' } }],
])('a wrong %s is refused without its password (%#)', ([field, name, options]) => {
  for (const open of [() => new GpuQueue(name, options), () => new GpuWorker(name, () => {}, options)]) {
    const error = thrownBy(open);
    expect(error).toMatchObject({ code: 'INVALID_OPTION', message: expect.stringMatching(`^${field}: `) });
    expect(inspect(error)).not.toContain('hunter2');
  }
});

test('a URL with an encoded password works, and a wrong password shows in no error', async (context) => {
  const { queue, client, redis, openQueue, errors } = await fleet(context);
  await queue.waitUntilReady();
  await client.acl('SETUSER', 'fleet', 'on', '>a/b@c', '~*', '+@all');
  const open = (password) => {
    const url = `redis://fleet:${encodeURIComponent(password)}@127.0.0.1:${redis.connection.port}`;
    return openQueue({ connection: { url, retryStrategy: () => null } });
  };
  expect(await open('a/b@c').add('job', {})).toMatchObject({ id: '1' });

  const refused = open('hunter2');
  const rejection = await refused.add('job', {}).catch((error) => error);
  await refused.close();
  const shown = inspect([rejection, ...errors.splice(0)], { depth: 5 });
  expect(shown).toContain('WRONGPASS');
  expect(shown).not.toContain('hunter2');
});
