// The programs on the simulated host. Each is a generator that yields once a step. All of them ask first, and stay
// within what they asked for.
import { GiB } from '../support/cards.mjs';
import { Client } from './client.mjs';
import { ANSWER_MS } from './core.mjs';
import { sum } from './machine.mjs';

export function* granted(request) {
  while (!request.lease && !request.refused) yield;
  return request.lease !== undefined;
}

export function* steps(count) {
  for (let left = count; left > 0; left--) yield;
}

/** What a job with no size may count on: all of the card but what is under no lease. */
function roomFor({ machine }, index) {
  const leaving = machine.returning.filter((each) => each.index === index && each.lingered);
  return machine.cards[index].size - machine.usedOn(index) - sum(leaving, ({ size }) => size);
}

/** `vramkit run`, whose job loads for a while, and then goes up and down within its size. */
export function* run(world, { parent, lifeSteps = world.roll.int(1, 8), shape, steady, external = false, ...asked }) {
  const { machine, roll } = world;
  const client = new Client(world, machine.start({ parent, leaseId: parent?.leaseId }));
  const request = client.ask({ ...asked, takenBy: 'spawn' });
  if (!(yield* granted(request))) return client.die();

  const leaseId = request.lease.id;
  const shell = machine.start({ parent: client.process, leaseId });
  client.amend(request, () => ({ attached: [{ pid: shell.pid, startTicks: shell.pid }], external }));
  const [index] = request.cards;
  const most = asked.size ?? roomFor(world, index);
  const family = [shell];
  let daemons = [];
  let isPreempted = false;

  if (shape === 'nests') yield* nest(world, shell, most);
  else {
    // In its tree; orphaned; or started by a container runtime, with nothing to tie it to the job.
    const origin = { tree: { parent: shell, leaseId }, orphan: { leaseId }, runtime: {} }[shape];
    const worker = machine.start({ namespace: shell.namespace, ...origin });
    family.push(worker);
    worker.followsOutsider =
      asked.size === undefined && machine.clockMs - machine.outsiderEndedMs <= machine.returnLagMs + 4000;
    world.hasUntiedWorker ||= shape === 'runtime';
    yield* steps(steady ? 0 : roll.int(0, 4));
    const goesUpAndDown = !steady && roll.chance(0.4);
    const marks = !goesUpAndDown && roll.chance(0.2);
    for (let step = 0; step < lifeSteps; step++) {
      const size = goesUpAndDown ? roll.pick([0, roll.int(0, Math.floor(most)), most]) : most;
      for (const each of request.cards)
        machine.use(worker, each, asked.size ? size : Math.min(size, roomFor(world, each) + worker.used[each]));
      if (marks && step === 0) client.markAllocated(request);
      // A killed wrapper's lease goes on, with no more reports.
      if (!asked.eviction && !steady && world.clients.has(client) && roll.chance(0.04)) client.die();
      if (goesUpAndDown) world.fickle.add(worker);
      yield;
      isPreempted = asked.eviction !== undefined && client.isAskedToLeave(request);
      if (isPreempted) break;
    }
    world.fickle.delete(worker);
    if (world.hasDaemons && !parent && shape !== 'runtime' && roll.chance(0.3)) daemons = [family.pop()];
  }

  for (const process of family) machine.kill(process);
  if (isPreempted) {
    for (const daemon of daemons) machine.kill(daemon);
    world.tally.preemptions++;
    client.release(request);
    client.die();
    return yield* run(world, { parent, lifeSteps, shape, ...asked });
  }
  const [daemon] = daemons;
  const isAlive = world.clients.has(client);
  if (isAlive && !daemon && roll.chance(0.8)) client.release(request);
  // The user may release a lease while a daemon has its memory. Otherwise the lease goes on for the daemon.
  else if (isAlive && daemon && roll.chance(0.5)) client.release(request, { hasSurvivors: true });
  if (isAlive) client.die();
  if (daemon) {
    daemon.lingers = client.held.length === 0;
    yield* steps(roll.int(10, 30));
    machine.kill(daemon);
  }
  client.clearUp();
}

/** A script that runs jobs under its own lease, some at once. */
function* nest(world, shell, size) {
  const { roll } = world;
  const inner = () => {
    const part = roll.pick([size, size, roll.int(1, size)]);
    return run(world, {
      parent: shell,
      size: part,
      shape: roll.chance(0.2) ? 'nests' : 'tree',
      lifeSteps: roll.int(1, 3),
    });
  };
  let running = Array.from({ length: roll.int(1, 2) + Number(shell.parent.leaseId === null) }, inner);
  while (running.length > 0) {
    running = running.filter((job) => !job.next().done);
    yield;
  }
}

/** Less than a whole GiB by a part that few others have, as real programs seldom take just the same amount. */
const oddPart = ({ roll }) => roll.int(1, 7) / 8;

/**
 * A process that does its GPU work itself, under one lease after another. It frees its memory, before or after the
 * release, and may say so; or keeps it for its next lease, as a caching allocator does; or keeps it and takes more, as a second runtime would.
 */
export function* service(world) {
  const { machine, roll } = world;
  const client = new Client(world, machine.start({ lingers: true }));
  const { process } = client;
  const habit = roll.pick(['frees', 'frees late', 'says freed', 'reuses', 'reuses', 'hoards', 'hoards']);
  const takenBy = roll.pick(['use', 'acquire']);
  const needed = machine.cards.map(() => 0);
  const shortBy = oddPart(world);

  function need(request, more) {
    const [index] = request.cards;
    needed[index] += habit === 'hoards' ? Math.max(0, more) : more;
    machine.use(process, index, habit === 'reuses' ? Math.max(needed[index], process.used[index]) : needed[index]);
  }

  function* work(size, within) {
    const request = client.ask({ size, takenBy, within });
    if (!(yield* granted(request))) return;
    yield* steps(roll.int(0, 2));
    need(request, size - shortBy);
    yield* steps(roll.int(0, 6));
    if (!within && size <= 4 && roll.chance(0.7)) yield* work(2, request);
    if (habit !== 'frees late') need(request, shortBy - size);
    client.release(request, { freed: habit === 'says freed' });
    if (habit === 'frees late') {
      client.sample();
      yield* steps(roll.int(1, 3));
      need(request, shortBy - size);
    }
    for (let readings = roll.int(0, 2); readings > 0; readings--) client.sample();
  }

  for (let left = roll.int(1, 3); left > 0; left--) {
    yield* work(roll.pick([2, 4, 4, 6]));
    yield* steps(roll.int(0, 12));
  }
  client.die();
}

/** A model that stays loaded until it is asked to leave, and may grow for a while. Some holders never answer. */
export function* model(world) {
  const { machine, roll } = world;
  const client = new Client(world, machine.start({ lingers: true }));
  const { process } = client;
  const size = roll.int(3, 9);
  const eviction = { when: 'idle', answerMs: ANSWER_MS };
  const request = client.ask({
    size,
    takenBy: 'acquire',
    eviction,
    priority: roll.pick([0, 0, 1]),
    resident: roll.chance(0.3),
  });
  if (!(yield* granted(request))) return client.die();
  const shortBy = oddPart(world);
  const use = (amount) => machine.use(process, request.cards[0], Math.max(0, amount - shortBy));
  yield* steps(roll.int(0, 2));
  use(size);

  if (roll.chance(0.5)) {
    yield* steps(roll.int(0, 3));
    const growth = client.grow(request, size + roll.int(1, 8));
    // Its holder gives up a size that it cannot get, and is busy until then.
    for (let waited = 0; !growth.lease && !growth.refused; waited++) {
      if (waited > 40 && !world.canBeServed(growth)) client.withdraw(growth.waiter.id).refused = true;
      yield;
    }
    if (growth.lease) {
      world.tally.resizes++;
      yield* steps(roll.int(0, 2));
      use(growth.size);
      yield* steps(roll.int(1, 4));
      const habit = roll.pick(['frees', 'says freed', 'keeps']);
      if (habit !== 'keeps') use(size);
      client.shrink(request, growth, habit === 'says freed');
    }
  }

  const answers = roll.chance(0.7);
  if (answers) client.yields = true;
  for (let step = 0; ; step++) {
    const isBusy = step < 10 && roll.chance(0.3);
    client.amend(request, ({ idleSince }) => ({
      idleSince: isBusy ? null : (idleSince ?? client.host.observer.clock()),
    }));
    yield;
    if (answers && !isBusy && client.isAskedToLeave(request)) break;
  }
  world.tally.evictions++;
  use(0);
  client.release(request, { freed: true });
  client.die();
}

/** Small jobs, one after another without end. */
export function* stream(world, shape) {
  for (;;) yield* run(world, { size: 2, shape, steady: true, lifeSteps: world.roll.int(6, 12), label: 'stream' });
}

/** A job that needs all that the first card has beside its outsiders and residents. */
export function* latecomer(world) {
  const { machine, ledger } = world;
  const residents = ledger
    .read()
    .leases.filter(({ resident, holdings }) => resident && holdings[0].deviceId.startsWith('GPU-0'));
  const size =
    machine.cards[0].size -
    machine.usedOn(0, ({ outsider }) => outsider) -
    sum(residents, ({ reservation }) => reservation.bytes / GiB);
  if (size > 0) yield* run(world, { size, shape: 'tree', lifeSteps: 1 });
}
