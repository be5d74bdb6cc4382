// BullMQ sets a queue's marker when it has work, and Redis hands it to one of the workers that block on it. Each
// worker also blocks on a marker of its own.
import { type Link, script } from './link';

const OWN_MARKER_LIFE_MS = 60_000;

const SET_FOR_CLASSES = script(`for _, key in ipairs(ARGV) do redis.call('ZADD', key, 0, '0') end`);
const SET_FOR_WORKERS = script(`
  for _, key in ipairs(ARGV) do
    redis.call('ZADD', key, 0, '0')
    redis.call('PEXPIRE', key, ${OWN_MARKER_LIFE_MS})
  end`);

export const classMarker = (link: Link, classId: string) => `${link.classPrefix}${classId}:marker`;
export const workerMarker = (link: Link, workerId: string) => link.key(`marker:${workerId}`);

/** Wakes one idle worker of each class. */
export async function wakeClasses(link: Link, ids: string[]): Promise<void> {
  if (ids.length > 0) await link.run(SET_FOR_CLASSES, ...ids.map((id) => classMarker(link, id)));
}

export async function wakeWorkers(link: Link, ids: string[]): Promise<void> {
  if (ids.length > 0) await link.run(SET_FOR_WORKERS, ...ids.map((id) => workerMarker(link, id)));
}
