// The lock that BullMQ sets on a job when a worker fetches it.
import { type Link, script } from './link';

const TIME_LEFT = script(`return redis.call('GET', ARGV[1]) == ARGV[2] and redis.call('PTTL', ARGV[1]) or 0`);

/** For how long the job stays locked with this token, without renewing the lock. 0 if it has another token or none. */
export function lockLeftMs(link: Link, classId: string, jobId: string, token: string): Promise<number> {
  return link.run<number>(TIME_LEFT, `${link.classPrefix}${classId}:${jobId}:lock`, token);
}
