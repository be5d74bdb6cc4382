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
