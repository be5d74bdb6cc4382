import { ADDON_REMEDY, type Addon, native, type RawReading } from '../../native';
import type { Answer, Source } from '../source';
import { counterLibraries } from './candidates';
import { Cursor } from './cursor';
import { toAnswer } from './reading';

/** NVML through the addon: the first of `candidates` that starts. `machine` is the simulator's file. */
export function nvmlSource(candidates: string[], machine = ''): Source {
  const loaded = native();
  return loaded.addon ? through(loaded.addon, candidates, machine) : withoutAddon(loaded.failure);
}

function through(addon: Addon, candidates: string[], machine: string): Source {
  const driver = addon.openDriver(candidates, machine, ...counterLibraries(machine !== ''));
  const cursor = new Cursor();
  return {
    name: 'nvml',
    async read(wanted, abandoned) {
      const raw = await new Promise<RawReading>((resolve, reject) => {
        const ticket = addon.read(driver, wanted.processes, wanted.telemetry, wanted.waitForCounters ?? false, resolve);
        abandoned.addEventListener('abort', () => {
          addon.withdraw(driver, ticket);
          reject(abandoned.reason);
        });
      });
      return toAnswer(cursor.over(raw), wanted);
    },
    readSync(wanted, timeoutMs) {
      const raw = addon.readSync(
        driver,
        wanted.processes,
        wanted.telemetry,
        wanted.waitForCounters ?? false,
        timeoutMs,
      );
      return raw && toAnswer(cursor.over(raw), wanted);
    },
  };
}

function withoutAddon(cause: string): Source {
  const answer: Answer = { failures: [{ path: "vramkit's addon", missing: false, cause, remedy: ADDON_REMEDY }] };
  return { name: 'nvml', read: async () => answer, readSync: () => answer };
}
