// For each rule that the simulation covers, a change to the built code that takes the rule away.
const RAN_OUT = /ran out of memory/;
const STARVED = /was never served/;

export const FIXES = {
  'a cache is not credited to another process': [RAN_OUT, 'job/end-lease', 'if (caches) {', 'if (false) {'],
  "a daemon's memory is not credited": [RAN_OUT, 'usage/by-growth', "state === 'abandoned' && (0,", 'false && (0,'],
  "a dead holder's memory is returning": [
    RAN_OUT,
    'decide/leftovers',
    "state: 'returning', endedAt: now",
    "state: 'returning', bytes: 0, endedAt: now",
  ],
  'returning memory is not credited': [RAN_OUT, 'usage/by-growth', 'growth - returningBytes', 'growth'],
  'returning memory is no part of a baseline': [
    STARVED,
    'usage/memory-usage',
    'claimedBytes: growth -',
    'claimedBytes: Math.max(0, growth - candidates.returningBytes) -',
  ],
  'a request without a size waits for returning memory': [
    RAN_OUT,
    'decide/obstacles',
    'memory.returningBytes > 0) {',
    'false) {',
  ],
  'a nested request waits for returning memory': [
    RAN_OUT,
    'decide/availability',
    'const missing = wholeCard',
    'const missing = true',
  ],
  'a failed read grants nothing': [
    RAN_OUT,
    'queue/round',
    'const entries = ledger.read();',
    'const { read } = ledger; ledger.read = () => { try { return read(); } catch { return { ...ledger.own(), leftovers: [] }; } }; const entries = ledger.read();',
  ],
  'a reading that may be torn is confirmed': [
    RAN_OUT,
    'decide/accounting',
    'unconfirmedBytes: unconfirmed(usage, view)',
    'unconfirmedBytes: 0',
  ],
  'what was freed between two calls is held back': [RAN_OUT, 'decide/confirmation', 'decisive: 8', 'decisive: 0'],
  "a listed outsider's returning memory is not credited": [
    RAN_OUT,
    'usage/by-growth',
    'now.outsideBytes - baseline.outsideBytes',
    'Infinity',
  ],
  'no card is drained against its holder': [STARVED, 'decide/drain', 'return awaited.has(other);', 'return false;'],
  "a card is drained for processes outside their job's tree": [
    STARVED,
    'decide/accounting',
    'levels.outsideBytes - lastFloor',
    '0',
  ],
  'ages go by the monotonic clock': [RAN_OUT, 'model/time', 'moment.clockMs === null ||', 'true ||'],
  'the order of the queue goes by the monotonic clock': [STARVED, 'model/entries', '? 0 : 1;', '? 0 : 0;'],
  'a lease that grows has its new size held back': [
    RAN_OUT,
    'queue/claims',
    'Math.max(growth.toBytes,',
    'Math.max(lease.reservation.bytes,',
  ],
  'idle leases are asked to leave': [STARVED, 'decide/admission', 'if (plan) {', 'if (false) {'],
  'a holder that does not answer is passed over': [
    STARVED,
    'decide/eviction',
    'return Math.min(askedMs, idleMs) >',
    'return -1 >',
  ],
  'a prohibited card is not leased': [/refused by its card/, 'model/devices', "=== 'prohibited'", "=== ''"],
  'an exclusive card takes one process': [/refused by its card/, 'model/devices', "=== 'exclusive-process'", "=== ''"],
};
