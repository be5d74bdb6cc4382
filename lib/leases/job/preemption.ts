import type { ChildProcess } from 'node:child_process';
import { Deadline } from '../queue/deadline';
import type { HeldLease } from './lease';
import type { Terms } from './terms';

/**
 * Ends a job for a waiter of higher priority. The command alone is told first, since it may need its workers to save.
 * A `run` nested in the job does not know the grace, and gives its own job the usual 10 s.
 */
export class Preemption {
  /** By `performance.now()`. Undefined until the job has been preempted. */
  killAt: number | undefined;

  constructor(held: HeldLease, child: ChildProcess, terms: Terms['preemption']) {
    if (!terms) return;
    held.preempt = () => {
      const { processes, grant } = held;
      const hasEnded = child.exitCode !== null || child.signalCode !== null;
      if (!processes || processes.ending || hasEnded || this.killAt !== undefined) return;
      this.killAt = performance.now() + terms.graceMs;
      terms.onPreempt({ since: grant.waiter.since, serial: grant.waiter.serial });
      child.kill('SIGTERM');
      const deadline = new Deadline(() => void processes.end('SIGKILL', 0));
      deadline.setWithin(terms.graceMs);
      void held.follow().then(() => deadline.cancel());
    };
  }
}
