import { readFileSync } from 'node:fs';
import { constants } from 'node:os';

/** Whether a signal is in one of a process's masks. False where that cannot be read, as on any system but Linux. */
function isInMask(pid: number, name: 'SigIgn' | 'SigCgt', signal: NodeJS.Signals): boolean {
  try {
    const mask = new RegExp(`^${name}:\\s*(\\w+)$`, 'm').exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? '0';
    return ((BigInt(`0x${mask}`) >> BigInt(constants.signals[signal] - 1)) & 1n) === 1n;
  } catch {
    return false;
  }
}

export const ignoresSignal = (pid: number, signal: NodeJS.Signals) => isInMask(pid, 'SigIgn', signal);

/** Whether a process has a handler for the signal. */
export const catchesSignal = (pid: number, signal: NodeJS.Signals) => isInMask(pid, 'SigCgt', signal);
