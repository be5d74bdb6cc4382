import { existsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { native } from '../../native';
import { ensureSharedFolder, stateFolder } from '../../state-folder';
import { nvmlSource } from '../nvml/source';
import type { Answer, Source } from '../source';
import { fingerprint, parseCards } from './cards';
import { ensureMachine, flawOf } from './machine-file';

/** The machine that `VRAMKIT_SIMULATE` describes: the same for all who share the state folder. */
export function sharedMachine(description: string): string {
  const cards = parseCards(description, 'VRAMKIT_SIMULATE');
  const name = `${fingerprint(cards)}.v1.machine`;
  let path = join(stateFolder(), 'simulated', name);
  try {
    ensureSharedFolder(stateFolder());
    ensureSharedFolder(join(stateFolder(), 'simulated'));
    ensureMachine(path, cards);
  } catch {
    // An unusable state folder is for the ledger to report, as it would with real cards.
    path = join(tmpdir(), `vramkit-${process.getuid?.() ?? 'user'}-${name}`);
    ensureMachine(path, cards);
  }
  return path;
}

/** The real addon, over a library that answers from a machine's file. */
export function simulatorSource(machine: string): Source {
  const loaded = native();
  const source = nvmlSource(loaded.addon ? [loaded.simulator] : [], machine);
  // To the library a file that it cannot use is a driver that is not loaded, whose remedy would mislead.
  const explained = <T extends Answer | null>(answer: T): T | Answer => {
    const flaw = answer && !answer.found && flawOf(machine);
    return flaw ? { failures: [{ path: machine, missing: false, ...flaw }] } : answer;
  };
  return {
    name: source.name,
    read: (wanted, abandoned) => source.read(wanted, abandoned).then(explained),
    readSync: (wanted, timeoutMs) => explained(source.readSync(wanted, timeoutMs)),
  };
}

/** As `simulatorSource`, for the shared machine, which is made again when someone has cleared the state folder. */
export function sharedSimulator(description: string): () => Source {
  let machine = sharedMachine(description);
  let source = simulatorSource(machine);
  return () => {
    if (!existsSync(machine)) {
      machine = sharedMachine(description);
      source = simulatorSource(machine);
    }
    return source;
  };
}
