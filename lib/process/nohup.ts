import { readFileSync, readlinkSync } from 'node:fs';

/**
 * Whether we were started from a terminal through `nohup`. Node stops ignoring SIGHUP before any script can see that it
 * did, but nohup leaves another trace: it replaces the terminal with /dev/null, opened for writing only.
 */
export function isUnderNohup(): boolean {
  try {
    return (
      readlinkSync('/proc/self/fd/0') === '/dev/null' &&
      /^flags:\s*\d*1$/m.test(readFileSync('/proc/self/fdinfo/0', 'latin1'))
    );
  } catch {
    return false;
  }
}
