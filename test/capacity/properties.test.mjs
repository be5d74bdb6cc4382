import fc from 'fast-check';
import { expect, test } from 'vitest';
import { WorkerCapacity } from '../../lib/capacity';

const MINUTE = 60_000;
const MODELS = ['', 'a', 'b'];

const modelId = fc.constantFrom(...MODELS);
const step = (kind, fields) => fc.record({ kind: fc.constant(kind), ...fields });
const steps = fc.array(
  fc.oneof(
    { weight: 3, arbitrary: step('reserve', { modelId }) },
    step('release', { modelId }),
    { weight: 2, arbitrary: step('park', { modelId, minutes: fc.integer({ min: 1, max: 9 }) }) },
    step('reap', { modelId }),
    step('limit', { modelId, concurrency: fc.nat(3) }),
    step('snapshot', { activeTasks: fc.nat(4), availableSlots: fc.nat(4) }),
    step('wait', { minutes: fc.nat(4) }),
    step('expire', {}),
  ),
  { maxLength: 60, size: 'max' },
);

/** Applies a step, and says by how much it may change the active and the parked tasks. */
function apply(c, clock, { kind, modelId, minutes, ...rest }) {
  const slot = modelId === undefined ? null : c.slotFor('e', modelId);
  switch (kind) {
    case 'reserve':
      c.reserve('e', modelId);
      return { active: 1 };
    case 'release':
    case 'park': {
      const held = slot?.activeTasks > 0;
      const options = kind === 'park' ? { zombie: true, zombieTtlMs: minutes * MINUTE } : {};
      expect(c.release('e', modelId, options)).toBe(held);
      return held ? { active: -1, parked: kind === 'park' ? 1 : 0 } : {};
    }
    case 'reap': {
      const held = slot?.zombieTasks > 0;
      expect(c.reapZombie('e', modelId)).toBe(held);
      return { parked: held ? -1 : 0 };
    }
    case 'limit':
      c.setSlot({ engine: 'e', modelId, ...rest });
      return {};
    case 'snapshot': {
      const active = rest.activeTasks - c.activeTasks;
      c.applySnapshot(rest);
      return { active, ceiling: rest.activeTasks + rest.availableSlots };
    }
    case 'wait':
      clock.ms += minutes * MINUTE;
      return {};
    default:
      c.expireZombies();
      return {};
  }
}

test('no order of steps invents a slot or makes a count negative', () => {
  const property = fc.property(fc.nat(5), steps, (maxConcurrentTasks, steps) => {
    const clock = { ms: 0 };
    const c = new WorkerCapacity({ workerId: 'w', maxConcurrentTasks, now: () => clock.ms });
    const books = { ceiling: maxConcurrentTasks, active: 0, parked: 0, parkEnds: [] };

    for (const step of steps) {
      const change = apply(c, clock, step);
      books.ceiling = change.ceiling || books.ceiling;
      books.active = Math.max(0, books.active + (change.active ?? 0));
      books.parked += change.parked ?? 0;
      if (change.parked > 0) books.parkEnds.push(clock.ms + step.minutes * MINUTE);
      if (step.kind === 'wait') {
        // Time ends no more parks than have come due, and leaves no more than have not.
        const due = books.parkEnds.filter((ms) => ms <= clock.ms).length;
        books.parkEnds = books.parkEnds.filter((ms) => ms > clock.ms);
        expect(c.zombieTasks).toBeGreaterThanOrEqual(Math.max(0, books.parked - due));
        expect(c.zombieTasks).toBeLessThanOrEqual(Math.min(books.parked, books.parkEnds.length));
        books.parked = c.zombieTasks;
      }

      const available = Math.max(0, books.ceiling - books.active - books.parked);
      expect([c.maxConcurrentTasks, c.activeTasks, c.zombieTasks, c.availableSlots]).toEqual([
        books.ceiling,
        books.active,
        books.parked,
        available,
      ]);
      for (const modelId of MODELS) {
        const { concurrency = Infinity, activeTasks = 0, zombieTasks = 0 } = c.slotFor('e', modelId) ?? {};
        expect(Math.min(activeTasks, zombieTasks)).toBeGreaterThanOrEqual(0);
        expect(c.canAccept('e', modelId)).toBe(available > 0 && activeTasks + zombieTasks < concurrency);
        if (step.kind === 'snapshot') expect(activeTasks).toBeLessThanOrEqual(step.activeTasks);
      }
    }
  });
  fc.assert(property, { seed: 4, numRuns: 300 });
});
