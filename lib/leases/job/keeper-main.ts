// What a keeper becomes once its lease's holder has died: it has the lock open until the job's last process is gone.
import { futimes } from 'node:fs';
import { identify, ProcessFamily } from '../../process/index';
import { marksOf } from './marks';

const LOCK_FD = 3;
const CHECK_MS = 100;
const HEARTBEAT_MS = 1000;
const GRACE_MS = 5000;

const [leaseId = '', task, ...names] = process.argv.slice(2);
const members = names.map((name) => {
  const [pid, startTicks] = name.split(':');
  return { pid: Number(pid), startTicks: startTicks ? Number(startTicks) : null };
});

// Readers go by the file's time to tell whether a job has only just ended.
setInterval(() => futimes(LOCK_FD, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
const family = new ProcessFamily([identify(process.pid), ...members], marksOf(leaseId));
void (task === 'end' ? family.end('SIGTERM', GRACE_MS) : family.gone(undefined, CHECK_MS));
