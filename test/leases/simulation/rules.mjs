// A rule is taken away by keeping from the product what the rule goes by. The product's own code is never changed.
import { ReadFailure } from './client.mjs';

const RAN_OUT = /ran out of memory/;
const STARVED = /was never served/;
const same = (value) => value;

/** What lies between the product and the simulated host when no rule is missing. */
export const ALL_RULES = {
  clock: same,
  entries: same,
  evidence: same,
  leftByDead: same,
  secondReading: same,
  snapshot: same,
  failure() {
    throw new ReadFailure();
  },
};

const changing = (list, change) => ({
  entries: (entries, client) => ({ ...entries, [list]: entries[list].flatMap((each) => change(each, client)) }),
});
const dropping = (state) => changing('leftovers', (leftover) => (leftover.state === state ? [] : leftover));
const withReports = (change) =>
  changing('leases', (lease, client) => ({
    ...lease,
    holdings: lease.holdings.map((each) => ({ ...each, report: each.report && change(each, client.world.machine) })),
  }));
const hidingMode = (mode) => ({
  snapshot: (snapshot) => ({
    ...snapshot,
    devices: snapshot.devices.map((card) => (card.computeMode === mode ? { ...card, computeMode: 'default' } : card)),
  }),
});

/** For each rule: what goes wrong without it, what takes it away, and perhaps on which hosts that can show. */
export const RULES = {
  'the floor keeps its last value': [RAN_OUT, changing('floors', (floor) => ({ ...floor, outsideBytes: 0 }))],
  'what a process may have kept is added to the floor': [RAN_OUT, dropping('kept')],
  'an ended job stays in the group as a leftover': [RAN_OUT, dropping('returning')],
  "a dead holder's lease leaves a leftover": [RAN_OUT, { leftByDead: () => [] }],
  'an outsider that leaves the list stays in the floor': [
    RAN_OUT,
    changing('floors', (floor, { world }) => {
      const gone = floor.outsiders.filter(({ pid }) => !world.machine.processes.has(pid));
      const outsideBytes = gone.reduce((left, { bytes }) => left - bytes, floor.outsideBytes);
      return { ...floor, outsideBytes, outsiders: floor.outsiders.filter((each) => !gone.includes(each)) };
    }),
    ({ sight, returnLagMs, processes, cards }) =>
      sight === 'all' && returnLagMs > 1000 && processes.size > 0 && cards.length === 1,
  ],
  'the group is credited with what lies above the floor': [
    STARVED,
    changing('floors', (floor) => ({ ...floor, outsideBytes: Number.MAX_SAFE_INTEGER })),
  ],
  'holders report what their containers list': [
    STARVED,
    withReports(() => null),
    ({ sight }) => sight === 'own container',
  ],
  "what outsiders add beside an external lease is that lease's": [
    STARVED,
    changing('leases', (lease) => ({ ...lease, external: false })),
    ({ sight }) => sight === 'all',
  ],
  'a shrink stops at what lies above the floor': [
    RAN_OUT,
    { evidence: () => ({ saidBytes: 0 }) },
    ({ sight }) => sight === 'nobody',
  ],
  'a failed read grants nothing': [
    RAN_OUT,
    {
      failure({ world, process }) {
        const entries = world.ledger.read();
        const isOwn = ({ pid }) => pid === process.pid;
        return { ...entries, leases: entries.leases.filter(isOwn), waiters: entries.waiters.filter(isOwn) };
      },
    },
  ],
  'a reading that may be torn is confirmed': [RAN_OUT, { secondReading: (_, first) => first }],
  'a lease that grows has its new size held back': [
    RAN_OUT,
    changing('leases', (lease, { world }) => {
      const first = [...world.clients].flatMap(({ held }) => held).find((held) => held.lease.id === lease.id);
      return first && lease.reservation.revision > 0 ? { ...lease, reservation: first.lease.reservation } : lease;
    }),
  ],
  'no card is drained against its holder': [
    STARVED,
    changing('waiters', (waiter) => ({ ...waiter, enclosingIds: [], callerPids: [] })),
  ],
  'a drain hopes that whatever came with the group leaves with it': [
    STARVED,
    changing('floors', (floor) => ({ ...floor, calmBytes: Infinity })),
  ],
  'a drain no longer expects an outsider that has exited to stay': [
    STARVED,
    changing('floors', (floor, { world }) => ({
      ...floor,
      outsiders: floor.outsiders.filter(({ pid }) => world.machine.processes.has(pid)),
    })),
    ({ sight, processes }) => sight === 'all' && processes.size > 0,
  ],
  'times go by the monotonic clock': [
    /ran out of memory|was never served/,
    { clock: ({ wallMs }) => ({ wallMs, clockMs: wallMs - 1e12 }) },
  ],
  'idle leases are asked to leave': [STARVED, changing('leases', (lease) => ({ ...lease, idleSince: null }))],
  'a holder that does not answer is passed over': [
    STARVED,
    changing('leases', (lease) => ({
      ...lease,
      eviction: lease.eviction && { ...lease.eviction, answerMs: Infinity },
    })),
  ],
  'a prohibited card is not leased': [/refused by its card/, hidingMode('prohibited')],
  'an exclusive card takes one process': [/refused by its card/, hidingMode('exclusive-process')],
};
