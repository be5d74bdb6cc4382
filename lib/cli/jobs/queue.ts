// What `run --detach` and `rerun` share.
import { type Detached, detach, ownLogoutWarning } from '../../jobs/index';
import { print, remark, writeErr } from '../terminal';

let hasWarned = false;

/** Prints the job's id, or why it cannot run. Resolves with the status to exit with. */
export async function queueDetached(job: Detached): Promise<number> {
  const launch = await detach(job);
  if ('status' in launch) {
    writeErr(launch.remarks);
    return launch.status;
  }
  print(launch.id);
  const warning = !hasWarned && ownLogoutWarning();
  if (warning) remark(`warning: ${warning}`);
  hasWarned = true;
  return 0;
}
