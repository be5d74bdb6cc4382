// What a keeper becomes once its lease's holder has gone: it has the lock open until the job has ended.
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
  // If the holder died before it could name the command, that started later than we did, and is found by its marks.
  for (const member of [identify(process.pid), ...members]) supervisor.addMember(member);

  // A stop that the holder began is finished here. The job has had its polite signal.
  if (killAtMs !== null)
    return supervisor.stop({ reason: 'cancelled', graceMs: killAtMs - supervisor.clock.now(), tells: () => false });
  if (stopGraceMs !== null) return supervisor.stop({ reason: 'cancelled', graceMs: stopGraceMs });
  const idle = await awaitJobEnd(supervisor, defaultProbe);
  // They may have inherited the lock, so our exit alone would not end the lease.
  if (idle.length > 0) native().addon?.unlock(LOCK_FD);
}

// A signal to all of a service's processes must not end the lease before the job.
for (const signal of ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM', 'SIGUSR1', 'SIGUSR2']) process.on(signal, () => {});
// Readers go by the file's time to tell whether a job has only just ended.
const heartbeat = setInterval(() => futimes(LOCK_FD, new Date(), new Date(), () => {}), HEARTBEAT_MS);
const [task, state] = process.argv.slice(2).map((json) => JSON.parse(json));
process.title = 'vramkit-keeper';
void keep(task, state).finally(() => clearInterval(heartbeat));
