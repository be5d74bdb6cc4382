// The workers that a fleet knows: one hash, with a record for each.
import type { Warning } from '../../errors';
import { readWorker } from '../../match/input';
import { number } from '../../options/check';
import type { FleetWorker } from '../types';
import { FORMAT_VERSION, readRecords } from './format';
import { type Link, script } from './link';

type Announcement = Omit<FleetWorker, 'id' | 'online' | 'seenAtMs'>;

// The time is spliced into the text, because Redis's JSON would turn an empty array into an object.
const ANNOUNCE = script(`
  redis.call('HSET', fleet .. 'workers', ARGV[1], string.format('{"seenAtMs":%.0f,', now()) .. string.sub(ARGV[2], 2))`);
const READ = script(`return { now(), redis.call('HGETALL', fleet .. 'workers') }`);
const FORGET = script(`for _, id in ipairs(ARGV) do redis.call('HDEL', fleet .. 'workers', id) end`);

/** The worker counts as online for `onlineForMs` from now. */
export function announce(link: Link, id: string, state: Announcement, onlineForMs: number): Promise<void> {
  return link.run(ANNOUNCE, id, JSON.stringify({ version: FORMAT_VERSION, onlineForMs, state }));
}

/** Every record, by host. */
export async function readRoster(link: Link, warn: (warning: Warning) => void): Promise<FleetWorker[]> {
  const [nowMs, fields] = await link.run<[number, string[]]>(READ);
  const read = (record: Record<string, unknown>, id: string): FleetWorker => {
    readWorker(record.state);
    const seenAtMs = number(0)(record.seenAtMs, 'seenAtMs');
    const online = Math.max(0, nowMs - seenAtMs) < number(0)(record.onlineForMs, 'onlineForMs');
    return { ...(record.state as Announcement), id, online, seenAtMs };
  };
  return readRecords('worker', fields, read, warn).sort((a, b) => (a.host < b.host ? -1 : Number(a.host > b.host)));
}

/** A simulation on a machine says nothing about the real worker there, so the two are different hosts. */
export const isSameHost = (a: FleetWorker, b: FleetWorker) => a.host === b.host && a.simulated === b.simulated;

/** An offline worker whose host has been heard from since: what a restart leaves behind. */
export function isReplaced(worker: FleetWorker, roster: FleetWorker[]): boolean {
  const isLater = (other: FleetWorker) =>
    other.online || other.seenAtMs > worker.seenAtMs || (other.seenAtMs === worker.seenAtMs && other.id > worker.id);
  return !worker.online && roster.some((other) => isSameHost(other, worker) && isLater(other));
}

export async function forget(link: Link, workers: FleetWorker[]): Promise<void> {
  if (workers.length > 0) await link.run(FORGET, ...workers.map(({ id }) => id));
}
