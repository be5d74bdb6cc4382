// Looks at the front of several classes' queues at once, and takes nothing.
import { mirrorPriority, type Rank } from '../rank';
import { type Link, script } from './link';

export interface Front {
  /** The job that BullMQ would hand out next. Null if there is none, or the queue is paused. */
  next: Rank | null;
  /** Delayed jobs whose time has come. */
  dueIds: string[];
  /** When the first delayed job is due, or Infinity. */
  dueAtMs: number;
}

// BullMQ serves its list "wait", where stalled jobs return to, before its sorted set "prioritized". A delayed job's
// score is its time × 4096.
const LOOK = script(`
  local fronts, due = {}, (ARGV[2] + 1) * 4096 - 1
  for index = 3, #ARGV do
    local queue, head, dueIds, dueAt = ARGV[1] .. ARGV[index] .. ':', {}, {}, 0
    if redis.call('EXISTS', queue .. 'wait', queue .. 'prioritized', queue .. 'delayed') > 0
      and redis.call('HEXISTS', queue .. 'meta', 'paused') == 0 then
      local best = redis.call('ZRANGE', queue .. 'prioritized', 0, 0, 'WITHSCORES')
      local id = redis.call('LINDEX', queue .. 'wait', -1) or best[1]
      if id then
        local job = redis.call('HMGET', queue .. id, 'priority', 'timestamp')
        local priority = tonumber(job[1]) or 0
        if best[2] then priority = math.min(priority, math.floor(best[2] / 2 ^ 32)) end
        head = { id, priority, tonumber(job[2]) or 0 }
      end
      local first = redis.call('ZRANGE', queue .. 'delayed', 0, 0, 'WITHSCORES')[2]
      if first then
        dueAt = math.floor(first / 4096)
        dueIds = redis.call('ZRANGEBYSCORE', queue .. 'delayed', 0, string.format('%.0f', due), 'LIMIT', 0, 100)
      end
    end
    fronts[index - 2] = { head, dueIds, dueAt }
  end
  return { redis.call('GET', fleet .. 'revision') or '', fronts }`);

type Row = [head: [] | [id: string, priority: number, timestamp: number], dueIds: string[], dueAtMs: number];

/** `revision` changes whenever the register of classes does. */
export async function readFronts(link: Link, classIds: string[]): Promise<{ revision: string; fronts: Front[] }> {
  const [revision, rows] = await link.run<[string, Row[]]>(LOOK, link.classPrefix, Date.now(), ...classIds);
  const fronts = rows.map(([head, dueIds, dueAtMs]) => ({
    next: head.length === 0 ? null : { id: head[0], priority: mirrorPriority(head[1]), timestamp: head[2] },
    dueIds,
    dueAtMs: dueAtMs || Infinity,
  }));
  return { revision, fronts };
}
