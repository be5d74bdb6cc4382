// The fleet's stream of events, which `new QueueEvents(name)` reads.
import { type Link, script } from './link';

const NEWEST = script(`return (redis.call('XREVRANGE', ARGV[1], '+', '-', 'COUNT', 1)[1] or { '0-0' })[1]`);

export const newestEventId = (link: Link) => link.run<string>(NEWEST, link.eventsKey);
