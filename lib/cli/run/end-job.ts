import { setTimeout as sleep } from 'node:timers/promises';
import { inspector, processTree } from '../../probe/process-tree';

const GRACE_MS = 5000;

/** Ends a job of ours and all that it started: politely, and after five seconds by force. */
export async function endJob(pid: number): Promise<void> {
  const before = inspector();
  const members = [...processTree([pid]).add(pid)].map((member) => ({ member, started: before(member)?.startTicks }));
  // The start time tells a member from a stranger that has been given its pid since.
  const survivors = () => {
    const now = inspector();
    return members
      .filter(({ member, started }) => started !== undefined && now(member)?.startTicks === started)
      .map(({ member }) => member);
  };
  const send = (signal: NodeJS.Signals, pids: Iterable<number>) => {
    for (const target of pids) {
      try {
        process.kill(target, signal);
      } catch {} // it has ended meanwhile
    }
  };

  send('SIGTERM', survivors());
  for (const deadline = performance.now() + GRACE_MS; survivors().length > 0 && performance.now() < deadline; )
    await sleep(50);
  send('SIGKILL', processTree(survivors()));
}
