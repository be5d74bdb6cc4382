// A server's port, and its health check.
import { once } from 'node:events';
import { get } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';
import { codeOf } from '../../errors';

export const HOST = '127.0.0.1';

/** Keeps a port from others until `free` is called. The wait for room may be long. */
export async function reservePort(): Promise<{ port: number; free(): void }> {
  // Exclusive, or all workers of a cluster would be given the same port.
  const holder = createServer((socket) => socket.destroy()).listen({ host: HOST, port: 0, exclusive: true });
  await once(holder, 'listening');
  return { port: (holder.address() as AddressInfo).port, free: () => void holder.close() };
}

export const NO_ANSWER = 'does not answer';

/** Null if it answers with a 2xx status before `signal` aborts. Otherwise what it does instead. */
export function checkHealth(port: number, path: string, signal: AbortSignal): Promise<string | null> {
  return new Promise((resolve) => {
    get({ host: HOST, port, path, signal, agent: false }, (response) => {
      const { statusCode = 0 } = response;
      resolve(Math.floor(statusCode / 100) === 2 ? null : `answers with status ${statusCode}`);
      response.on('error', () => {}).resume();
    }).on('error', (error) => resolve(codeOf(error) === 'ECONNREFUSED' ? 'refuses connections' : NO_ANSWER));
  });
}
