import type { AddressInfo } from 'node:net';
import type { Command } from 'commander';
import { type Address, formatAddress, parseAddress } from '../../metrics/address';
import { metricsText } from '../../metrics/index';
import { readHost } from '../../metrics/reading';
import { serveMetrics } from '../../metrics/server';
import { print, remark } from '../terminal';

const FIRST_READING_MS = 1000;

export function define(command: Command): void {
  command
    .description('print the cards, leases and waiters as Prometheus metrics, or serve them')
    .option('--listen <host:port>', 'serve /metrics there; a port alone is on loopback', (value) =>
      parseAddress(value, '--listen'),
    )
    .action(({ listen }: { listen?: Address }) => (listen ? serve(listen) : printOnce()));
}

const readPage = (timeoutMs?: number) => metricsText({ timeoutMs, onWarning: ({ message }) => remark(message) });

async function printOnce(): Promise<void> {
  print((await readPage()).trimEnd());
}

async function serve(address: Address): Promise<void> {
  // A wrong setting ends the command now, and not at the first scrape.
  const { simulated } = await readHost(FIRST_READING_MS);
  const server = await serveMetrics(address, readPage);
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(0));
  const { address: host, port } = server.address() as AddressInfo;
  remark(`serving http://${formatAddress({ host, port })}/metrics${simulated ? ' (simulated cards)' : ''}`);
}
