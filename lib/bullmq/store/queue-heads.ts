// Looks at the front of several classes' queues at once, and takes nothing.
import { mirrorPriority, type Rank } from '../rank';
import { type Link, script } from './link';

interface QueueHead {
  /** The jobs that BullMQ would hand out next. None while the queue is paused. */
  next: Rank[];
  /** Delayed jobs whose time has come. */
  dueIds: string[];
  /** When the first delayed job is due, or Infinity. */
  dueAtMs: number;
}

// BullMQ serves its list "wait", where stalled jobs return to, before its sorted set "prioritized", so such a job
// takes on the priority of those that it holds up. A score is priority × 2^32 there, and time × 4096 in "delayed".
const LOOK = script(`
  local queueHeads, due = {}, (ARGV[2] + 1) * 4096 - 1
  for index = 4, #ARGV do
    local queue, jobs, dueIds, dueAt = ARGV[1] .. ARGV[index] .. ':', {}, {}, 0
    if redis.call('EXISTS', queue .. 'wait', queue .. 'prioritized', queue .. 'delayed') > 0
      and redis.call('HEXISTS', queue .. 'meta', 'paused') == 0 then
      local best = redis.call('ZRANGE', queue .. 'prioritized', 0, ARGV[3] - 1, 'WITHSCORES')
      local returned = redis.call('LINDEX', queue .. 'wait', -1)
      local function add(id, score)
        local job = redis.call('HMGET', queue .. id, 'priority', 'timestamp')
        local priority = tonumber(job[1]) or 0
        if score then priority = math.min(priority, math.floor(score / 2 ^ 32)) end
        table.insert(jobs, { id, priority, tonumber(job[2]) or 0 })
      end
      if returned then add(returned, best[2]) end
      for at = 1, #best, 2 do add(best[at]) end
      local first = redis.call('ZRANGE', queue .. 'delayed', 0, 0, 'WITHSCORES')[2]
      if first then
        dueAt = math.floor(first / 4096)
        dueIds = redis.call('ZRANGEBYSCORE', queue .. 'delayed', 0, string.format('%.0f', due), 'LIMIT', 0, 100)
      end
    end
    queueHeads[index - 3] = { jobs, dueIds, dueAt }
  end
  return { redis.call('GET', fleet .. 'revision') or '', queueHeads }`);

type Row = [jobs: [id: string, priority: number, timestamp: number][], dueIds: string[], dueAtMs: number];

/** Looks `depth` jobs into each. `revision` changes whenever the register of classes does. */
export async function readQueueHeads(link: Link, classIds: string[], depth: number) {
  const [revision, rows] = await link.run<[string, Row[]]>(LOOK, link.classPrefix, Date.now(), depth, ...classIds);
  const queueHeads = rows.map(
    ([jobs, dueIds, dueAtMs]): QueueHead => ({
      next: jobs.map(([id, priority, timestamp]) => ({ id, priority: mirrorPriority(priority), timestamp })),
      dueIds,
      dueAtMs: dueAtMs || Infinity,
    }),
  );
  return { revision, queueHeads };
}
