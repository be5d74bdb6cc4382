// On Linux a process can ask to become the parent of its descendants' orphans. Then none of a job can get out of sight.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import { native } from '../native';

/** The kernel gives every orphan to the first thread, so the other threads' lists need not be read. */
const ourChildren = () =>
  readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').match(/\d+/g)?.map(Number) ?? [];

/**
 * It changes the whole process, so it is for one that does nothing but run one job. Call it before starting any
 * child. Returns the function that lists the orphans, or undefined where the system cannot do this.
 */
export function adoptOrphans(): (() => number[]) | undefined {
  const { addon } = native();
  if (!addon?.adoptOrphans?.()) return undefined;

  // A shell that became us by `exec` may have left us children of its own.
  const inherited = ourChildren();
  const started = new Set<ChildProcess>();
  subscribe('child_process', (message) => {
    const child = (message as { process: ChildProcess }).process;
    started.add(child.once('exit', () => started.delete(child)));
  });
  // Node collects only the children that it started. The others are ours to collect.
  const orphans = () =>
    ourChildren()
      .filter((pid) => ![...started].some((child) => child.pid === pid))
      .filter((pid) => !addon.collect?.(pid) && !inherited.includes(pid));
  process.on('SIGCHLD', () => {
    try {
      orphans();
    } catch {} // the next look collects them
  });
  return orphans;
}
