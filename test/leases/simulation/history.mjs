// One random history of a host, and the two things that must hold in it: no job runs out of memory, and every request
// that can be served is.
import { GiB } from '../support/cards.mjs';
import { latecomer, model, run, service, steps, stream } from './actors.mjs';
import { leasableDevices, MemoryLedger } from './core.mjs';
import { dice, Fault, Machine, sum } from './machine.mjs';
import { ALL_RULES } from './rules.mjs';

const STEP_MS = 500;
const ARRIVAL_STEPS = 16;
/** Far more than all the jobs of a history take, one after another. */
const MOST_STEPS = 400;
const HOUR_MS = 3_600_000;

function cast(world) {
  const { roll, machine } = world;
  const anyShape = () => roll.pick(['tree', 'tree', 'orphan', 'runtime', 'nests']);
  const hasModels = roll.chance(0.3);
  const arrivals = Array.from({ length: roll.int(2, 5) }, () => {
    const kind = roll.pick(
      hasModels
        ? ['job', 'large', 'unsized', 'model', 'model', 'model', 'preemptible']
        : ['job', 'job', 'job', 'large', 'service', 'service', 'unsized', 'resident', 'external'],
    );
    if (kind === 'model') return model(world);
    if (kind === 'preemptible')
      return run(world, {
        size: roll.int(4, 14),
        priority: -1,
        eviction: { when: 'outranked', answerMs: 5000 },
        shape: 'tree',
        lifeSteps: Infinity,
      });
    if (kind === 'service') return service(world);
    if (kind === 'resident')
      return run(world, { size: roll.int(2, 8), resident: true, shape: 'tree', lifeSteps: Infinity });
    if (kind === 'external') {
      const life = roll.pick([{ resident: true, lifeSteps: Infinity }, {}]);
      return run(world, { size: roll.int(2, 8), external: true, shape: 'runtime', ...life });
    }
    if (kind === 'unsized') return run(world, { shape: 'tree' });
    const size = kind === 'large' ? roll.int(12, 24) : roll.int(2, 12);
    const gpus = machine.cards.length > 1 && roll.chance(0.2) ? 2 : 1;
    const shape = gpus > 1 ? 'tree' : anyShape();
    return run(world, { size, gpus, priority: roll.pick([0, 0, 1]), shape });
  });
  const later = function* (actor, wait = roll.int(0, ARRIVAL_STEPS - 1)) {
    yield* steps(wait);
    yield* actor;
  };
  const streamShape = roll.pick(['tree', 'runtime']);
  const streams = Array.from({ length: roll.chance(0.15) ? 4 : 0 }, (_, lane) =>
    later(stream(world, streamShape), 2 * lane),
  );
  return { arrivals: [...arrivals.map((actor) => later(actor)), later(latecomer(world), ARRIVAL_STEPS)], streams };
}

/** Whether a request would fit beside all that is not going to end. */
function canBeServed({ machine, ledger, clients, hasStreams }, { waiter, size }) {
  if (waiter.parentId !== null) return true;
  // A stream of jobs that outranks it never ends.
  if (waiter.priority < 0 && hasStreams) return false;
  const { leases, waiters } = ledger.read();
  // Nor does a preemptible job here, so a drain for the next one lasts for ever.
  if (waiter.priority < 0 && waiters.some(({ priority, id }) => priority < 0 && id !== waiter.id)) return false;
  const isOwn = ({ id }) => id === waiter.growth?.leaseId;
  const holders = new Map(
    [...clients].flatMap((client) =>
      client.held.flatMap(({ lease }) => (lease.takenBy === 'spawn' ? [] : [[lease.id, client]])),
    ),
  );
  const leaves = (lease) =>
    lease.eviction?.when === 'outranked'
      ? waiter.priority > lease.priority
      : holders.get(lease.id)?.yields && waiter.priority >= lease.priority;
  const staying = leases.filter(
    (lease) => (lease.resident || lease.eviction || holders.has(lease.id)) && !leaves(lease) && !isOwn(lease),
  );
  const isModel = ({ pid }) => leases.some((lease) => lease.eviction && lease.pid === pid);
  const fits = machine.cards.filter(({ size: capacity, mode }, index) => {
    const there = staying.filter(({ holdings }) =>
      holdings.some(({ deviceId }) => deviceId.startsWith(`GPU-${index}`)),
    );
    const cached = machine.usedOn(index, (process) => process.lingers && !isModel(process));
    if (!waiter.devices.some((id) => id.startsWith(`GPU-${index}`))) return false;
    if (mode === 'prohibited' || (size === undefined && there.length > 0)) return false;
    const hasModel = leases.some(
      (lease) => holders.has(lease.id) && !isOwn(lease) && lease.holdings[0].deviceId.startsWith(`GPU-${index}`),
    );
    if (mode === 'exclusive-process' && (hasModel || cached + there.length > 0)) return false;
    // A model that keeps more than its lease has shrunk to takes all of that.
    const takenBy = (lease) =>
      Math.max(lease.reservation.bytes / GiB, lease.eviction ? machine.usedUnder([], lease.pid, index) : 0);
    const reserved = sum(there, takenBy);
    return capacity - machine.usedOn(index, ({ outsider }) => outsider) - cached - reserved >= (size ?? capacity / 2);
  });
  return fits.length >= waiter.gpus;
}

export const newTally = () => ({ served: 0, resizes: 0, evictions: 0, preemptions: 0 });

/** What all the clients of one simulated host share. `without` takes rules away. */
export const newWorld = (machine, without = {}) => ({
  without: { ...ALL_RULES, ...without },
  roll: machine.roll,
  machine,
  ledger: new MemoryLedger(machine.clock),
  devices: leasableDevices(machine.snapshot({})),
  clients: new Set(),
  requestCount: 0,
  /** For each level that a holder has noted, what each process really had then. */
  truths: new Map(),
  failureRate: 0,
});

/** Adds what happened to `tally`. Rejects with a `Fault` whose `log` is the history. */
export async function playHistory(seed, tally = newTally(), without = {}) {
  const roll = dice(seed);
  const machine = new Machine(roll);
  const world = {
    ...newWorld(machine, without),
    tally,
    canBeServed: (request) => canBeServed(world, request),
    failureRate: roll.pick([0, 0, 0.1]),
    hasDaemons: roll.chance(0.15),
    /** Processes that may free their memory at any instant. */
    fickle: new Set(),
    /** Between the driver's two calls. */
    tear() {
      for (const process of world.fickle)
        if (roll.chance(0.3)) for (const index of machine.cards.keys()) machine.use(process, index, 0);
    },
  };
  const jumpsAt = roll.chance(0.3) ? roll.int(1, 20) : -1;
  const outsiderEndsAt = machine.sight === 'all' ? roll.int(4, 16) : -1;
  let { arrivals, streams } = cast(world);
  world.hasStreams = streams.length > 0;
  const waiting = () => [...world.clients].flatMap(({ requests }) => [...requests.values()]);
  const due = () => waiting().filter((request) => request.waiter.label !== 'stream' && canBeServed(world, request));
  const isBusy = () =>
    world.ledger.read().leases.some(({ resident, label, eviction }) => !resident && !eviction && label !== 'stream');

  try {
    for (let step = 0, idle = 0; idle < 3; step++) {
      if (step === jumpsAt) machine.wallOffsetMs += roll.pick([-HOUR_MS, -HOUR_MS, HOUR_MS]);
      arrivals = arrivals.filter((actor) => !actor.next().done);
      for (const each of streams) each.next();
      for (const client of world.clients) if (client.requests.size > 0 && roll.chance(0.8)) await client.look();
      for (const client of world.clients) if (client.held.length > 0 && roll.chance(0.7)) client.sample(world.tear);
      // While memory returns, the first waiter reads the driver ten times in a step. Some of those steps are played.
      const first = waiting()[0]?.client;
      const isReturning = first && roll.chance(0.2) && world.ledger.read().leftovers.length > 0;
      for (let readings = isReturning ? 8 : 0; readings > 0; readings--) first.sample();
      machine.pass(STEP_MS);
      if (step === outsiderEndsAt) machine.endOutsiders();

      const unserved = step > ARRIVAL_STEPS ? due() : [];
      if (step >= MOST_STEPS && unserved.length > 0)
        throw Object.assign(new Fault(`${unserved[0].waiter.id} was never served`), { request: unserved[0] });
      idle = step > ARRIVAL_STEPS && unserved.length === 0 && (!isBusy() || step >= MOST_STEPS) ? idle + 1 : 0;
    }
  } catch (error) {
    throw Object.assign(error, { message: `seed ${seed}: ${error.message}`, log: machine.log, world });
  }
  tally.served += world.requestCount - waiting().length;
}

/** The cause that the manual gives for memory counting twice, if one occurred in this history. */
function causeOfDoubleCount({ machine, ledger, mayHaveKept, hasUntiedWorker }) {
  const hasOutsider = hasUntiedWorker || [...machine.processes.values()].some(({ outsider }) => outsider);
  if (mayHaveKept) return 'memory was freed without a word beside a loaded group';
  if (machine.sight === 'own container' && hasOutsider) return 'only some containers list an outsider';
  const hasExternal = ledger.read().leases.some(({ external }) => external);
  return hasExternal && machine.outsiderEndedMs > 0 && 'an outsider left beside an external lease';
}

/** Which of the manual's exceptions explains a fault, if one does. */
function excuseFor({ message, process, request, world }) {
  if (process?.followsOutsider) return 'a job with no size started just after a program without a lease had left';
  if (/ran out of memory/.test(message)) return world.hasSwapped && 'one process freed just what another took';
  // The floor must really be too high, and either a drain cannot empty the group or nothing gives reason to try one.
  const countsTwice = [...(request?.client.sample().accounts.values() ?? [])].some(({ group, floor }, index) => {
    const trueBytes = world.machine.usedOn(index, (each) => each.outsider || isCache(each, world)) * GiB;
    const stays = group.some(({ resident, eviction }) => resident || eviction);
    return group.length > 0 && (stays ? floor.outsideBytes : floor.calmBytes) > trueBytes;
  });
  return countsTwice && causeOfDoubleCount(world);
}

const isCache = ({ lingers, pid }, { ledger }) => lingers && !ledger.read().leases.some((lease) => lease.pid === pid);

export const HISTORIES = 2000;

/** Plays `count` histories. `faults` are those that none of the manual's exceptions explains, each with its history. */
export async function playAll({ first = 1, count = HISTORIES } = {}) {
  const result = { ...newTally(), faults: [], excused: [] };
  for (let seed = first; seed < first + count; seed++) {
    const error = await playHistory(seed, result).catch((thrown) => thrown);
    if (!error) continue;
    const excuse = excuseFor(error);
    if (excuse) result.excused.push(`${error.message}: ${excuse}`);
    else result.faults.push([error.message, ...error.log].join('\n'));
  }
  return result;
}
