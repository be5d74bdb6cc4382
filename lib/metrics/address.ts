import { once } from 'node:events';
import type { Server } from 'node:net';
import { codeOf, VramkitError } from '../errors';
import { type Check, invalid } from '../options/check';

export interface Address {
  host: string;
  port: number;
}

const ADDRESS = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i;

/** Reads `HOST:PORT` or `[IPV6]:PORT`. With no host, as in `9835` or `:9835`, it is loopback. */
export const parseAddress: Check<Address> = (value, field) => {
  const [, ipv6, host, port] = ADDRESS.exec(String(value)) ?? [];
  if (!(Number(port) <= 65_535)) throw invalid(field, 'PORT or HOST:PORT, such as 9835 or 0.0.0.0:9835', value);
  return { host: ipv6 || host || '127.0.0.1', port: Number(port) };
};

export const formatAddress = ({ host, port }: Address) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

const REMEDIES: Record<string, string> = {
  EADDRINUSE: 'Another program has that port: choose another.',
  EACCES: 'Choose a port above 1023.',
};

/** Resolves once the server listens, and otherwise rejects with the cause and its remedy. */
export async function listenOn(server: Server, address: Address): Promise<void> {
  try {
    await once(server.listen(address), 'listening');
  } catch (cause) {
    const remedy = REMEDIES[codeOf(cause) ?? ''] ?? 'Give an address of this machine.';
    const message = `cannot listen on ${formatAddress(address)} (${codeOf(cause)}). ${remedy}`;
    throw new VramkitError('INVALID_OPTION', message, { cause });
  }
}
