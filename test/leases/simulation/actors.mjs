// The programs on the simulated host. Each is a generator that yields once a step. All of them ask first, and stay
// within what they asked for.
import { GiB } from '../support/cards.mjs';
import { Client } from './client.mjs';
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
export function* run(world, { parent, lifeSteps = world.roll.int(1, 8), shape, steady, ...asked }) {
  const { machine, roll } = world;
  const client = new Client(world, machine.start({ parent, leaseId: parent?.leaseId }));
  const request = client.ask({ ...asked, takenBy: 'spawn' });
  if (!(yield* granted(request))) return client.die();

  const leaseId = request.lease.id;
  const shell = machine.start({ parent: client.process, leaseId });
  client.amend(request, () => ({ attached: [{ pid: shell.pid, startTicks: shell.pid }] }));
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
    yield* steps(steady ? 0 : roll.int(0, 4));
    const goesUpAndDown = !steady && roll.chance(0.4);
    const marks = !goesUpAndDown && roll.chance(0.2);
    for (let step = 0; step < lifeSteps; step++) {
      const size = goesUpAndDown ? roll.pick([0, roll.int(0, most), most]) : most;
      for (const each of request.cards)
        machine.use(worker, each, asked.size ? size : Math.min(size, roomFor(world, each) + worker.used[each]));
      if (marks && step === 0)
        client.amend(request, ({ reservation }) => ({ reservation: { ...reservation, state: 'allocated' } }));
      if (step === lifeSteps - 1 || (steady && step % 3 === 2))
        client.amend(request, (lease) => world.core.withLowerFloors(lease, client.sample()));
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
  // A killed wrapper's lease ends with the last of its processes, and the next reader finds it so.
  if (daemons.length === 0 && roll.chance(0.2)) return client.die([request]);
  client.release(request, daemons);
  client.die();
  if (daemons.length === 0) return;
  daemons[0].lingers = true;
  yield* steps(roll.int(10, 30));
  machine.kill(daemons[0]);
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

/** A process that does its GPU work itself, under one lease after another. Its allocator may keep what it has had. */
export function* service(world) {
  const { machine, roll } = world;
  const client = new Client(world, machine.start());
  const { process } = client;
  const [caches, takenBy] = [roll.chance(0.6), roll.pick(['use', 'acquire'])];
  const needed = machine.cards.map(() => 0);
  const shortBy = (1 + (world.serviceCount++ % 3)) / 8;
  process.lingers = true;

  function need(request, more) {
    const [index] = request.cards;
    needed[index] += more;
    // A lease is sampled often enough that what others free does not hide what it takes.
    if (request.sampled) client.sample();
    machine.use(process, index, caches ? Math.max(needed[index], process.used[index]) : needed[index]);
    if (request.sampled) client.sample();
  }

  function* work(size, within) {
    const request = client.ask({ size, takenBy, within });
    if (!(yield* granted(request))) return;
    client.held = [...(client.held ?? []), request];
    yield* steps(roll.int(0, 2));
    // No other program frees just this much, as no two real ones would.
    const taken = size - shortBy;
    need(request, taken);
    yield* steps(roll.int(0, 6));
    if (!within && size <= 4 && roll.chance(0.7)) yield* work(2, request);
    need(request, -taken);
    client.held.pop();
    client.release(request);
    for (let readings = 0; readings < 2; readings++) client.sample();
  }

  for (let left = roll.int(1, 2); left > 0; left--) {
    yield* work(roll.pick([2, 4, 4, 6]));
    yield* steps(roll.int(0, 12));
  }
  client.die();
}

/** A model that stays loaded until it is asked to leave, and may grow for a while. Some holders never answer. */
export function* model(world) {
  const { machine, roll, core } = world;
  const client = new Client(world, machine.start({ lingers: true }));
  const { process } = client;
  const size = roll.int(3, 9);
  const eviction = { when: 'idle', answerMs: core.ANSWER_MS };
  const request = client.ask({
    size,
    takenBy: 'acquire',
    eviction,
    priority: roll.pick([0, 0, 1]),
    resident: roll.chance(0.3),
  });
  if (!(yield* granted(request))) return client.die();
  client.held = [request];
  const shortBy = (1 + (world.serviceCount++ % 3)) / 8;
  function use(amount) {
    if (request.sampled) client.sample();
    machine.use(process, request.cards[0], Math.max(0, amount - shortBy));
    if (request.sampled) client.sample();
  }
  yield* steps(roll.int(0, 2));
  use(size);

  if (roll.chance(0.5)) {
    yield* steps(roll.int(0, 3));
    const growth = client.grow(request, size + roll.int(1, 8));
    if (yield* granted(growth)) {
      world.tally.resizes++;
      yield* steps(roll.int(0, 2));
      use(growth.size);
      yield* steps(roll.int(1, 4));
      use(size);
      client.amend(request, (lease) => core.resizedLease(lease, size * GiB, null));
    }
  }

  const answers = roll.chance(0.7);
  if (answers) client.yields = true;
  for (let step = 0; ; step++) {
    const isBusy = step < 10 && roll.chance(0.3);
    client.amend(request, ({ idleSince }) => ({ idleSince: isBusy ? null : (idleSince ?? machine.clock()) }));
    yield;
    if (answers && !isBusy && client.isAskedToLeave(request)) break;
  }
  world.tally.evictions++;
  use(0);
  client.held = [];
  client.release(request);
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
