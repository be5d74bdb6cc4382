import { basename } from 'node:path';
import { programOf } from './table';

const SHELL = /^(ba|da|k|mk|z|fi)?sh\b/;

/**
 * Ends this process by SIGINT when it exits, if a shell started it. A shell stops its loop or script after Ctrl-C only
 * if the command died of that signal, and reports it as 130 all the same. Any other parent is promised the status.
 */
export function showInterruptToShell(): void {
  if (!SHELL.test(basename(programOf(process.ppid) ?? ''))) return;
  process.once('exit', () => process.removeAllListeners('SIGINT').kill(process.pid, 'SIGINT'));
}
