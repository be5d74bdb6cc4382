import { existsSync } from 'node:fs';
import { codeOf, messageOf } from '../../errors';
import { INSTALL_DRIVER } from '../driver-status';
import { inWindowsDriver } from '../nvml/candidates';
import type { Answer, Failure, Source, Wanted } from '../source';
import { type Dialogue, emptyMemo, readAll } from './dialogue';
import { runSmi, runSmiSync } from './run';

function smiCandidates(): string[] {
  if (process.platform === 'win32') return inWindowsDriver('nvidia-smi.exe');
  const offPath = ['/usr/local/nvidia/bin/nvidia-smi', '/run/current-system/sw/bin/nvidia-smi'];
  return [...['/usr/lib/wsl/lib/nvidia-smi'].filter(existsSync), 'nvidia-smi', ...offPath.filter(existsSync)];
}

/** The nvidia-smi at `only`, or the first that answers from the usual places. */
export function smiSource(only?: string): Source {
  const candidates = (only ? [only] : smiCandidates()).map((path) => ({ path, memo: emptyMemo() }));

  /** `turn.path` is the program that the arguments yielded next are for. */
  function* tryEach(wanted: Wanted, turn: { path: string }): Dialogue<Answer> {
    const failures: Failure[] = [];
    for (const { path, memo } of candidates) {
      turn.path = path;
      try {
        const answer = yield* readAll(path, wanted, memo);
        failures.push(...answer.failures);
        if (answer.found) return { failures, found: answer.found };
      } catch (error) {
        const missing = codeOf(error) === 'ENOENT';
        failures.push({ path, missing, cause: missing ? 'not found' : messageOf(error), remedy: INSTALL_DRIVER });
      }
    }
    return { failures };
  }

  return {
    name: 'nvidia-smi',

    async read(wanted, abandoned) {
      const turn = { path: '' };
      const dialogue = tryEach(wanted, turn);
      let step = dialogue.next();
      while (!step.done) {
        step = await runSmi(turn.path, step.value, abandoned).then(
          (output) => dialogue.next(output),
          (error) => dialogue.throw(error),
        );
      }
      return step.value;
    },

    readSync(wanted, timeoutMs) {
      const deadline = performance.now() + timeoutMs;
      const turn = { path: '' };
      const dialogue = tryEach(wanted, turn);
      let step = dialogue.next();
      while (!step.done) {
        try {
          const output = runSmiSync(turn.path, step.value, Math.ceil(deadline - performance.now()));
          if (!output) return null;
          step = dialogue.next(output);
        } catch (error) {
          step = dialogue.throw(error);
        }
      }
      return step.value;
    },
  };
}
