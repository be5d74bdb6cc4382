// Which units a pool or a request may use.
import { VramkitError, type Warning } from '../errors';
import { findByUuid, readVisibleDevices } from '../probe/device-names';
import type { Device, Snapshot } from '../probe/types';
import { printable } from '../text/printable';
import { cudaCards, type Unit, unitsOf } from './units';

type DeviceName = number | string;

const within = (units: Unit[], devices: Device[]) =>
  devices.flatMap((device) => units.filter((unit) => unit.device === device || unit.card === device));

const cardsAndSlices = (snapshot: Snapshot) =>
  cudaCards(snapshot).flatMap((card) => [card, ...(card.migDevices ?? [])]);

/** The units that `CUDA_VISIBLE_DEVICES` leaves, in its order. */
export function visibleUnits(snapshot: Snapshot, warn?: (warning: Warning) => void): Unit[] {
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
  return [...new Set(within(unitsOf(snapshot), devices))];
}

/** Those of `units` that `names` picks by a card's index or by a UUID. A card's name stands for all its slices. */
export function namedUnits(snapshot: Snapshot, units: Unit[], names: DeviceName[]): Unit[] {
  const find = (name: DeviceName) =>
    /^\d+$/.test(String(name))
      ? cudaCards(snapshot).find(({ index }) => index === Number(name))
      : findByUuid(cardsAndSlices(snapshot), String(name));
  const devices = names.flatMap((name) => find(name) ?? []);
  return [...new Set(within(units, devices))];
}

/** The error for an empty choice, with what was found and what was asked for. */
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
    ...(snapshot.warnings ?? []).map(({ message }) => message),
    ...(snapshot.devices.length === 0
      ? ['`vramkit doctor` says more. To try without a GPU, set VRAMKIT_SIMULATE=2x24G.']
      : []),
  ];
  return new VramkitError('NO_DEVICES', lines.map(printable).join('\n'));
}
