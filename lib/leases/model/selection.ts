// Which devices a pool or a request may use.
import { VramkitError, type Warning } from '../../errors';
import { findByUuid, readVisibleDevices } from '../../probe/device-names';
import type { Device, Snapshot } from '../../probe/types';
import { printable } from '../../text/printable';
import { cudaCards, type LeasableDevice, leasableDevices } from './devices';

type DeviceName = number | string;

const within = (leasable: LeasableDevice[], devices: Device[]) =>
  devices.flatMap((device) => leasable.filter((each) => each.device === device || each.card === device));

const cardsAndSlices = (snapshot: Snapshot) =>
  cudaCards(snapshot).flatMap((card) => [card, ...(card.migDevices ?? [])]);

/** The devices that `CUDA_VISIBLE_DEVICES` selects, in the order that it gives. */
export function visibleDevices(snapshot: Snapshot, warn?: (warning: Warning) => void): LeasableDevice[] {
  const { CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER } = process.env;
  const cards = cudaCards(snapshot);
  const { devices, byIndex } = readVisibleDevices(CUDA_VISIBLE_DEVICES, cards, cardsAndSlices(snapshot));
  if (byIndex && CUDA_DEVICE_ORDER !== 'PCI_BUS_ID' && new Set(cards.map(({ name }) => name)).size > 1) {
    warn?.({
      code: 'AMBIGUOUS_INDICES',
      message:
        'CUDA_VISIBLE_DEVICES holds indices, and on a host of unlike cards CUDA may number them otherwise than ' +
        'nvidia-smi, whose order is used here. List UUIDs, or set CUDA_DEVICE_ORDER=PCI_BUS_ID.',
    });
  }
  return [...new Set(within(leasableDevices(snapshot), devices))];
}

/** The devices of `leasable` that `names` selects by card index or UUID. Naming a card selects all its slices. */
export function namedDevices(snapshot: Snapshot, leasable: LeasableDevice[], names: DeviceName[]): LeasableDevice[] {
  const find = (name: DeviceName) =>
    /^\d+$/.test(String(name))
      ? cudaCards(snapshot).find(({ index }) => index === Number(name))
      : findByUuid(cardsAndSlices(snapshot), String(name));
  const devices = names.flatMap((name) => find(name) ?? []);
  return [...new Set(within(leasable, devices))];
}

/**
 * A pool's devices: those that `names` selects, or by default all visible devices. Throws `NO_DEVICES` if there are
 * none.
 */
export function poolDevices(
  snapshot: Snapshot,
  names: DeviceName[] | undefined,
  warn: (warning: Warning) => void,
): LeasableDevice[] {
  const visible = visibleDevices(snapshot, warn);
  const chosen = names ? namedDevices(snapshot, visible, names) : visible;
  if (chosen.length === 0) throw noDevices(snapshot, { devices: names });
  for (const warning of snapshot.warnings ?? []) warn(warning);
  const missing = names?.filter((name) => namedDevices(snapshot, visible, [name]).length === 0);
  if (missing?.length) {
    warn({
      code: 'DEVICE_NOT_FOUND',
      message: `devices ${JSON.stringify(missing)} are not there, or CUDA_VISIBLE_DEVICES hides them. The pool goes on with the others.`,
    });
  }
  return chosen;
}

/** The error for a selection that matches no device. It says what the driver shows and what was asked for. */
export function noDevices(snapshot: Snapshot, asked: Record<string, DeviceName[] | undefined>): VramkitError {
  const describe = (card: Device) => {
    const unusable = card.migEnabled && !card.migDevices.some(({ uuid }) => uuid) ? ', MIG on but no usable slice' : '';
    return `GPU ${card.index} (${card.name ?? 'unnamed'}, ${card.uuid ?? 'no UUID'}${unusable})`;
  };
  const found = snapshot.devices.map(describe).join(', ') || 'no GPU';
  const visible = process.env.CUDA_VISIBLE_DEVICES;
  const limits = [
    ...Object.entries(asked).flatMap(([option, names]) => (names ? `${option} [${names.join(', ')}]` : [])),
    ...(visible === undefined ? [] : [`CUDA_VISIBLE_DEVICES="${visible}"`]),
  ];
  const lines = [
    `no devices discovered${limits.length > 0 ? ` for ${limits.join(' within ')}` : ''}. The driver shows ${found}.`,
    ...(visible !== undefined && limits.length > 1
      ? ["Indices are nvidia-smi's, not positions in CUDA_VISIBLE_DEVICES."]
      : []),
    ...(snapshot.warnings ?? []).map(({ message }) => message),
    ...(snapshot.devices.length === 0
      ? ['`vramkit doctor` says more. To try without a GPU, set VRAMKIT_SIMULATE=2x24G.']
      : []),
  ];
  return new VramkitError('NO_DEVICES', lines.map(printable).join('\n'));
}
