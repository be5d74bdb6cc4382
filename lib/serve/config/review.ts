// What can be wrong with a config as a whole, or on this host.
import { messageOf, VramkitError } from '../../errors';
import { confineVulkan } from '../../jobs/index';
import { leasableDevices } from '../../leases/index';
import { formatAddress } from '../../metrics/address';
import type { Device, Snapshot } from '../../probe/types';
import { checkCommand } from '../../start-command';
import { printable } from '../../text/printable';
import { formatBytes } from '../../text/quantities';
import { isLoopback } from '../http/access';
import { deviceIds } from './cards';
import type { Config } from './types';

const refuse = (message: string) => new VramkitError('INVALID_OPTION', printable(message));

const repeatIn = (list: string[]) => list.find((item, index) => list.indexOf(item) !== index);

/** Throws for a config that cannot be served safely anywhere. */
export function checkConfig({ listen, access, allowWithoutKeys, entries }: Config): void {
  if (entries.length === 0) throw refuse('there is nothing to serve. Name GGUF files, or a --config that has servers.');
  const name = repeatIn(entries.map((entry) => entry.name));
  if (name) throw refuse(`two models are named "${name}". Rename a file, or name them in a file for --config.`);

  const addresses = [listen, ...entries.flatMap((entry) => entry.listen ?? [])];
  const open = addresses.find(({ host }) => !isLoopback(host));
  if (open && access.apiKeys.length === 0 && !allowWithoutKeys) {
    throw refuse(
      `anyone who can reach ${formatAddress(open)} could use these models. Set apiKeys in a file for --config. ` +
        'To serve them all the same, set allowWithoutKeys: true, or add --allow-without-keys.',
    );
  }

  // One server under two entries would be unloaded for one while it works for the other.
  const places = [
    ...addresses.filter(({ port }) => port !== 0).map(formatAddress),
    ...entries.flatMap((entry) => ('url' in entry ? `${entry.url.hostname}:${entry.url.port || 80}` : [])),
  ];
  const place = repeatIn(places.map((each) => each.replace(/^(localhost|0\.0\.0\.0):/, '127.0.0.1:')));
  if (place) throw refuse(`the address ${place} is given twice. Each listen and each url needs a port of its own.`);
}

/** Throws if an outside server's card is not known. `cards` are those of this host. */
export function checkCards({ entries }: Config, cards: Device[]): void {
  const unplaced = entries.find((entry) => 'kind' in entry && !entry.fields.devices);
  if (!unplaced || cards.length === 1) return;
  throw refuse(
    `servers.${unplaced.name}: this host has ${cards.length} cards, and a server that runs already cannot be moved. ` +
      'Name the cards that it uses, as in devices: [0].',
  );
}

/** Says which entries cannot be served on this host as it is now. The others are served all the same. */
export async function doubtsAbout({ entries }: Config, host: Snapshot | undefined): Promise<string[]> {
  const largestBytes = Math.max(...(host?.devices ?? []).map(({ memory }) => memory?.totalBytes ?? Infinity));
  const doubts = entries.map(async (entry) => {
    const { vram, devices, gpus = 1 } = entry.fields;
    if (host && devices?.some((name) => deviceIds(host, [name]).length === 0)) {
      return `${entry.name} names a card in its devices that this host does not have`;
    }
    if (host && vram !== 'auto' && vram > largestBytes) {
      return `${entry.name} needs ${formatBytes(vram)}, and the largest card has ${formatBytes(largestBytes)}`;
    }
    if ('kind' in entry) return [];
    const options = { cwd: entry.cwd, env: { ...process.env, ...entry.env } };
    try {
      for (const [program] of [entry.command, entry.stop ?? []]) if (program) checkCommand(program, options);
      if (host) await confineVulkan(entry.command[0], options, { host, devices: leasableDevices(host), gpus });
      return [];
    } catch (error) {
      return `${entry.name}: ${messageOf(error)}`;
    }
  });
  return (await Promise.all(doubts)).flat();
}
