// A server's port, and its health check.
import { once } from 'node:events';
import { get } from 'node:http';
import { type AddressInfo, createServer } from 'node:net';

export const HOST = '127.0.0.1';

/** Keeps a port from others until `free` is called. The wait for room may be long. */
export async function reservePort(): Promise<{ port: number; free(): void }> {
  // Exclusive, or all workers of a cluster would be given the same port.
  const holder = createServer((socket) => socket.destroy()).listen({ host: HOST, port: 0, exclusive: true });
  await once(holder, 'listening');
  return { port: (holder.address() as AddressInfo).port, free: () => void holder.close() };
}

/** Whether it answers with a 2xx status before `signal` aborts. */
export function isHealthy(port: number, path: string, signal: AbortSignal): Promise<boolean> {
  return new Promise((resolve) => {
    get({ host: HOST, port, path, signal, agent: false }, (response) => {
      resolve(Math.floor((response.statusCode ?? 0) / 100) === 2);
      response.on('error', () => {}).resume();
    }).on('error', () => resolve(false));
  });
}
