// `nohup` makes a program ignore SIGHUP. Node undoes that before any script can see it, so we go by what else shows.
import { fstatSync, readFileSync, readlinkSync } from 'node:fs';
import { basename } from 'node:path';
import { isatty } from 'node:tty';
import { ignoresSignal } from './ignored-signals';

const read = (path: string) => readFileSync(`/proc/${path}`, 'utf8');
const readsNothing = () => readlinkSync('/proc/self/fd/0') === '/dev/null';

/** Whether the process belongs to a terminal, whose closing would send it SIGHUP. */
const hasTerminal = () => !/\) \S \d+ \d+ \d+ 0 [^)]*$/.test(read('self/stat'));

const SIGNS = [
  // nohup replaces a terminal on standard input with /dev/null, opened for writing only.
  () => readsNothing() && /^flags:\s*\d*1$/m.test(read('self/fdinfo/0')),
  // bash and zsh put the program that they start into this variable.
  () => basename(process.env._ ?? '') === 'nohup',
  // A script under nohup ignores SIGHUP itself.
  () => ignoresSignal(process.ppid, 'SIGHUP'),
  // `nohup COMMAND >log &` in a plain sh script leaves no trace of its own. The same line without nohup looks alike, and
  // it is better that such a job outlives its terminal than that the other is lost.
  () => hasTerminal() && readsNothing() && [1, 2].every((fd) => !isatty(fd) && !isPipe(fd)),
];

function isPipe(fd: number): boolean {
  const stats = fstatSync(fd);
  return stats.isFIFO() || stats.isSocket();
}

/** Whether this process seems to have been started with SIGHUP ignored. Linux only. */
export function isUnderNohup(): boolean {
  if (process.platform !== 'linux') return false;
  return SIGNS.some((sign) => {
    try {
      return sign();
    } catch {
      return false;
    }
  });
}
