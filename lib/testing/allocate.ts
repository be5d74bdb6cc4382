import { VramkitError } from '../errors';
import { ADDON_REMEDY, native } from '../native';
import { object } from '../options/check';
import { parseSize, type Size } from '../options/size';
import { checkDeviceName, findByUuid, readVisibleDevices } from '../probe/device-names';
import { flawOf, readDevices } from '../probe/simulator/machine-file';
import { sharedMachine } from '../probe/simulator/source';
import { formatBytes } from '../text/quantities';

export interface Allocation {
  /** Gives the memory back, as the end of the process also does. A second call does nothing. */
  free(): void;
}

// `Outcome` in native/simulator/interface.h.
const NO_ROOM = 1;
const UNUSABLE = 2;
const OVER_LIMIT = 6;
const WHY_NOT: Record<number, string> = {
  [UNUSABLE]: 'is lost, hidden or not there',
  3: 'takes one process (compute mode Exclusive_Process), and has it',
  4: 'takes no process (compute mode Prohibited)',
  5: 'needs a reset',
};

const checkOptions = object({ device: checkDeviceName });

/**
 * Takes memory on a simulated card, as `cudaMalloc` would; `OUT_OF_MEMORY` if there is no room. `device` is a UUID, or
 * a position among the devices that `CUDA_VISIBLE_DEVICES` leaves. Default: the first.
 */
export function allocate(size: Size, options?: { device?: number | string }): Allocation {
  const { VRAMKIT_SIMULATE, VRAMKIT_SIMULATE_FILE, CUDA_VISIBLE_DEVICES } = process.env;
  if (!VRAMKIT_SIMULATE) {
    const message = 'there are no simulated cards. Set VRAMKIT_SIMULATE, or pass on the env of simulateGpus().';
    throw new VramkitError('NO_DEVICES', message);
  }
  return allocateOn(VRAMKIT_SIMULATE_FILE || sharedMachine(VRAMKIT_SIMULATE), CUDA_VISIBLE_DEVICES, size, options);
}

/** @internal */
export function allocateOn(machine: string, visible: string | undefined, size: Size, options: unknown): Allocation {
  let bytes = parseSize(size, 'size');
  const { device = 0 } = checkOptions(options, 'options');
  const loaded = native();
  if (!loaded.addon) throw new VramkitError('SOURCE_UNAVAILABLE', `no addon: ${loaded.failure}. ${ADDON_REMEDY}`);
  const flaw = flawOf(machine);
  if (flaw) throw new VramkitError('NO_DEVICES', `${machine}: ${flaw.cause}. ${flaw.remedy}`);

  const all = readDevices(machine);
  const cards = all.filter(({ parent }) => parent < 0);
  const named =
    typeof device === 'string' ? findByUuid(all, device) : readVisibleDevices(visible, cards, all).devices[device];
  // Given a card with MIG on, CUDA takes its first slice.
  const target = all.find(({ parent }) => parent === named?.index) ?? named;
  const change = (by: number) =>
    target ? loaded.addon.allocateSimulated(loaded.simulator, machine, target.index, by) : UNUSABLE;

  const outcome = change(bytes);
  if (WHY_NOT[outcome]) throw new VramkitError('NO_DEVICES', `simulated device ${device} ${WHY_NOT[outcome]}`);
  if (outcome === NO_ROOM || outcome === OVER_LIMIT) {
    const card = target && target.parent >= 0 ? `${target.parent}'s slice` : target?.index;
    const where = outcome === OVER_LIMIT ? " within what this job's lease allows" : '';
    throw new VramkitError('OUT_OF_MEMORY', `simulated GPU ${card} has no room for ${formatBytes(bytes)}${where}`);
  }
  return {
    free() {
      change(-bytes);
      bytes = 0;
    },
  };
}
