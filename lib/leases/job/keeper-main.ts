// The program that a keeper (see keeper.ts) runs once the lease's holder has gone. It keeps the lease's file locked
// until the job has ended.
import { futimes } from 'node:fs';
import { native } from '../../native';
import { defaultProbe } from '../../probe/index';
import { identify, Supervisor, type SupervisorState } from '../../process/index';
import type { KeeperTask } from './keeper';
import { awaitJobEnd } from './left-behind';
import { marksOf } from './marks';

const LOCK_FD = 3;
const HEARTBEAT_MS = 1000;

async function keep({ leaseId, stopGraceMs }: KeeperTask, { roots, members, killAtMs }: SupervisorState) {
  const supervisor = new Supervisor({ marks: marksOf(leaseId) });
  for (const root of roots) supervisor.add(root);
  // If the holder died before it told us the command's pid, the supervisor finds the command by the lease's variable or
  // descriptor. We add ourselves as a member because the command started after we did.
  for (const member of [identify(process.pid), ...members]) supervisor.addMember(member);

  // Finish a stop that the holder began. The job has had its SIGTERM already, so only the SIGKILL remains.
  if (killAtMs !== null)
    return supervisor.stop({ reason: 'cancelled', graceMs: killAtMs - supervisor.clock.now(), tells: () => false });
  if (stopGraceMs !== null) return supervisor.stop({ reason: 'cancelled', graceMs: stopGraceMs });
  const idle = await awaitJobEnd(supervisor, defaultProbe);
  // The remaining processes may have inherited the lock, so we unlock explicitly. Merely exiting would not end the
  // lease.
  if (idle.length > 0) native().addon?.unlock(LOCK_FD);
}

// A service manager may signal all of a service's processes at once. That must not end the lease before the job has
// ended.
for (const signal of ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
// Other processes use the file's modification time to tell whether the job has only just ended.
const heartbeat = setInterval(() => futimes(LOCK_FD, new Date(), new Date(), () => {}), HEARTBEAT_MS);
const [task, state] = process.argv.slice(2).map((json) => JSON.parse(json));
process.title = 'vramkit-keeper';
void keep(task, state).finally(() => clearInterval(heartbeat));
