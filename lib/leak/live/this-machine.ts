import { lookup } from 'node:dns/promises';
import { networkInterfaces } from 'node:os';

const LOOPBACK = /^((::ffff:)?127\.[\d.]+|::ffff:7f\w\w:\w+|0\.0\.0\.0|::1?)$/;

/** Whether all the addresses of the URL's host are this machine's. A name that cannot be resolved is not. */
export async function isOnThisMachine({ hostname }: URL): Promise<boolean> {
  const found = await lookup(hostname.replace(/^\[|\]$/g, ''), { all: true }).catch(() => []);
  const isOwn = (address: string) =>
    Object.values(networkInterfaces()).some((entries) => entries?.some((entry) => entry.address === address));
  return found.length > 0 && found.every(({ address }) => LOOPBACK.test(address) || isOwn(address));
}
