// What this process was given by its caller, and Node would not hand on to a child as it came. Linux only.
import { isUtf8 } from 'node:buffer';
import { lstatSync, readFileSync } from 'node:fs';
import { native } from '../native';
import { fileAt, openFiles } from './table';

/** The permissions of a descriptor's link say whether it is open for reading or for writing. */
const accessOf = (fd: number) => lstatSync(`/proc/self/fd/${fd}`).mode;

/**
 * The descriptors above standard error that the caller left open. Call it before this process opens any file or
 * stream. They are marked, so that only a child that is given them inherits them.
 */
export function takeInheritedDescriptors(): Map<number, string> {
  const open = [...(openFiles(process.pid) ?? [])].filter(([fd]) => fd > 2);
  const inherited = open.filter(([fd, file]) => {
    // Node's own are those of its event loops, and pipes of which it has both ends. So has a child of `make -j`, but
    // make has that pipe too.
    if (file.startsWith('anon_inode:')) return false;
    const hasBothEnds =
      file.startsWith('pipe:') && open.some(([other, same]) => same === file && accessOf(other) !== accessOf(fd));
    return !hasBothEnds || fileAt(process.ppid, fd) === file;
  });
  for (const [fd] of inherited) native().addon?.closeOnExec?.(fd);
  return new Map(inherited);
}

/** The words of one of the kernel's lists, each byte as one character. */
function rawWords(list: 'cmdline' | 'environ'): string[] {
  try {
    return readFileSync(`/proc/self/${list}`, 'latin1').split('\0').slice(0, -1);
  } catch {
    return [];
  }
}

const isMangled = (word: string) => !isUtf8(Buffer.from(word, 'latin1'));

/** The position of the first of our last `count` arguments that is not UTF-8, among those; -1 if all are. */
export const firstMangledArgument = (count: number) => rawWords('cmdline').slice(-count).findIndex(isMangled);

/** The names of the variables that are not UTF-8. */
export const mangledVariables = () =>
  rawWords('environ')
    .filter(isMangled)
    .map((word) => Buffer.from(word.replace(/=.*/s, ''), 'latin1').toString());
