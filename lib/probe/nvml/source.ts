import { ADDON_REMEDY, type Addon, native } from '../../native';
import type { Answer, Source } from '../source';
import { toAnswer } from './reading';

/** NVML through the addon: the first of `candidates` that starts. `machine` is the simulator's file. */
export function nvmlSource(candidates: string[], machine = ''): Source {
  const loaded = native();
  return loaded.addon ? through(loaded.addon, candidates, machine) : withoutAddon(loaded.failure);
}

function through(addon: Addon, candidates: string[], machine: string): Source {
  const driver = addon.openDriver(candidates, machine);
  return {
    name: 'nvml',
    async read(wanted) {
      const json = await new Promise<string>((done) => addon.read(driver, wanted.processes, wanted.telemetry, done));
      return toAnswer(json, wanted);
    },
    readSync(wanted, timeoutMs) {
      const json = addon.readSync(driver, wanted.processes, wanted.telemetry, timeoutMs);
      return json === null ? null : toAnswer(json, wanted);
    },
  };
}

function withoutAddon(cause: string): Source {
  const answer: Answer = { failures: [{ path: "vramkit's addon", missing: false, cause, remedy: ADDON_REMEDY }] };
  return { name: 'nvml', read: async () => answer, readSync: () => answer };
}
