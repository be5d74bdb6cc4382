// The register of a fleet's classes, which keeps their number bounded.
import { createHash } from 'node:crypto';
import { VramkitError, type Warning } from '../../errors';
import { boolean, record } from '../../options/check';
import { type ClassNeeds, exactNeeds } from '../job-class';
import { FORMAT_VERSION, readRecords } from './format';
import { type Link, script } from './link';

/** While a fleet has fewer classes than this, a job's needs are not rounded. */
const EXACT_CLASSES = 32;
const MOST_CLASSES = 256;
/** A class with no job in any state is dropped, when room is short, this long after the last was added. */
export const UNUSED_MS = 3_600_000;

const REGISTER = script(`
  local classes, used, time = fleet .. 'classes', fleet .. 'used', now()
  local function use(id, record)
    redis.call('ZADD', used, time, id)
    local isNew = redis.call('HSETNX', classes, id, record)
    if isNew == 1 then redis.call('SET', fleet .. 'revision', id .. time) end
    return { id, isNew }
  end
  local function dropUnused()
    for _, id in ipairs(redis.call('ZRANGEBYSCORE', used, 0, time - ${UNUSED_MS})) do
      local queue, jobs = ARGV[1] .. id .. ':', 0
      for _, state in ipairs({ 'completed', 'failed', 'prioritized', 'wait', 'paused', 'active', 'delayed', 'waiting-children' }) do
        if jobs == 0 then jobs = redis.call('EXISTS', queue .. state) end
      end
      if jobs == 0 then
        redis.call('HDEL', classes, id)
        redis.call('ZREM', used, id)
        redis.call('DEL', queue .. 'meta', queue .. 'marker', queue .. 'pc', queue .. 'stalled')
        redis.call('SET', fleet .. 'revision', id .. time)
      end
    end
  end

  if redis.call('HEXISTS', classes, ARGV[2]) == 1 or redis.call('HLEN', classes) < ${EXACT_CLASSES} then
    return use(ARGV[2], ARGV[3])
  end
  if redis.call('HEXISTS', classes, ARGV[4]) == 0 then
    dropUnused()
    if redis.call('HLEN', classes) >= ${MOST_CLASSES} then return {} end
  end
  return use(ARGV[4], ARGV[5])`);

const READ = script(`return redis.call('HGETALL', fleet .. 'classes')`);

interface JobClass {
  id: string;
  needs: ClassNeeds;
  /** Its jobs are for workers on simulated cards. */
  simulated: boolean;
}

// The mark goes under `requires`, because a worker of any version skips a class that requires what it does not know.
function idAndRecord(needs: ClassNeeds, simulated: boolean): [string, string] {
  const marked = simulated ? { ...needs, requires: { ...needs.requires, simulated } } : needs;
  const text = JSON.stringify({ version: FORMAT_VERSION, needs: marked });
  return [createHash('sha256').update(text).digest('hex').slice(0, 16), text];
}

/** Finds or makes the class for a job: that of its exact needs if there is room, else that of the rounded ones. */
export async function registerClass(link: Link, exact: ClassNeeds, rounded: ClassNeeds, simulated: boolean) {
  const args = [link.classPrefix, ...idAndRecord(exact, simulated), ...idAndRecord(rounded, simulated)];
  const [id, isNew] = await link.run<[string?, number?]>(REGISTER, ...args);
  if (id) return { id, isNew: isNew === 1 };
  throw new VramkitError(
    'QUEUE_FULL',
    `this queue has ${MOST_CLASSES} classes of job, which is the most. Use fewer combinations of host, requires and ` +
      'sizes; start a worker before adding jobs in many folders; or remove finished jobs, so that their classes lapse.',
  );
}

function readClass(stored: Record<string, unknown>, id: string): JobClass {
  const needs = record(stored.needs, 'needs');
  const { simulated = false, ...requires } = record(needs.requires, 'needs.requires');
  return { id, needs: exactNeeds({ ...needs, requires }), simulated: boolean(simulated, 'needs.requires.simulated') };
}

export async function readClasses(link: Link, warn: (warning: Warning) => void): Promise<JobClass[]> {
  return readRecords('job class', await link.run<string[]>(READ), readClass, warn);
}
