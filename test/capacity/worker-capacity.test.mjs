import { describe, expect, test } from 'vitest';
import { WorkerCapacity } from '../../lib/capacity';
import { invalidOption } from '../match/fixtures.mjs';

const MINUTE = 60_000;

const limit = (modelId, concurrency) => (c) => c.setSlot({ engine: 'tts', modelId, concurrency });
const reserve = (modelId) => (c) => c.reserve('tts', modelId);
const release = (modelId, options) => (c) => expect(c.release('tts', modelId, options)).toBe(true);
const park = (modelId, zombieTtlMs) => release(modelId, { zombie: true, zombieTtlMs });
const reap = (modelId) => (c) => expect(c.reapZombie('tts', modelId)).toBe(true);
const heartbeat = (activeTasks, availableSlots) => (c) => c.applySnapshot({ activeTasks, availableSlots });
const wait = (ms) => (_, clock) => {
  clock.ms += ms;
};

/** A worker with a ceiling of 3, after these steps. */
function after(...steps) {
  const clock = { ms: 1000 };
  const capacity = new WorkerCapacity({ workerId: 'w', maxConcurrentTasks: 3, now: () => clock.ms });
  for (const step of steps) step(capacity, clock);
  return capacity;
}

const counts = (c) => [c.maxConcurrentTasks, c.activeTasks, c.zombieTasks, c.availableSlots];

test.each([
  // The ceiling, then active, parked and available.
  ['a new worker', [], [3, 0, 0, 3]],
  ['a task takes a slot', [reserve('a')], [3, 1, 0, 2]],
  ['a release gives it back', [reserve('a'), release('a')], [3, 0, 0, 3]],
  ['reserve never refuses', Array(5).fill(reserve('a')), [3, 5, 0, 0]],
  ['a parked slot stays taken', [reserve('a'), park('a')], [3, 0, 1, 2]],
  ['reaping frees it', [reserve('a'), park('a'), reap('a')], [3, 0, 0, 3]],
  ['an idle heartbeat does not', [reserve('a'), park('a'), heartbeat(0, 3)], [3, 0, 1, 2]],
  ['nor does a busy one', [reserve('a'), park('a'), heartbeat(3, 0)], [3, 3, 1, 0]],
  ['snapshots replace the counts', [reserve('a'), heartbeat(2, 1), heartbeat(2, 1)], [3, 2, 0, 1]],
  ['a snapshot raises the ceiling', [heartbeat(1, 5)], [6, 1, 0, 5]],
  ['a snapshot lowers the ceiling', [heartbeat(1, 0)], [1, 1, 0, 0]],
  ['a snapshot of 0 leaves the ceiling', [reserve('a'), heartbeat(0, 0)], [3, 0, 0, 3]],
  [
    'releases past the reported total stop at 0',
    [reserve('a'), reserve('b'), heartbeat(1, 2), release('a'), release('b')],
    [3, 0, 0, 3],
  ],
  [
    'reaping leaves the longer park',
    [reserve('a'), reserve('a'), park('a', 30 * MINUTE), park('a', MINUTE), reap('a'), wait(2 * MINUTE)],
    [3, 0, 1, 2],
  ],
])('%s', (_, steps, expected) => {
  expect(counts(after(...steps))).toEqual(expected);
});

test.each([
  ['it has not been seen', [reserve('b')], true],
  ['its first task has set the default limit of 1', [reserve('a')], false],
  ['setSlot gave no limit', [limit('a'), reserve('a')], false],
  ['it is under its limit', [limit('a', 2), reserve('a')], true],
  ['its limit is 0', [limit('a', 0)], false],
  ['its limit is set again', [limit('a', 2), reserve('a'), limit('a', 1)], false],
  ['its slot is parked', [reserve('a'), park('a')], false],
  ['the ceiling is reached', [limit('a', 9), reserve('b'), reserve('c'), reserve('d')], false],
  ['it is unseen and the ceiling is reached', [heartbeat(3, 0)], false],
  ['another model fills the shared slot', [limit('', 1), reserve('b')], false],
  ['the shared slot has room', [limit('', 2), reserve('a')], true],
  ['its own slot is beside a full shared one', [limit('', 1), limit('a', 1), reserve('b')], true],
  ['a snapshot says that nothing runs', [reserve('a'), heartbeat(0, 3)], true],
])('canAccept when %s', (_, steps, expected) => {
  expect(after(...steps).canAccept('tts', 'a')).toBe(expected);
});

describe('a slot with an empty modelId', () => {
  test('serves a named task, which gains no second slot', () => {
    const c = after(limit('', 2), reserve('a'));
    expect(c.slotFor('tts', 'a')).toBe(c.slotFor('tts', ''));
    expect(c.slotFor('tts', 'a')).toMatchObject({ modelId: '', concurrency: 2, activeTasks: 1, availableSlots: 1 });
    expect(c.slotFor('asr', 'a')).toBe(null);
  });

  test('hands over the tasks and parks of a model that gets its own', () => {
    const c = after(limit('', 3), reserve('b'), reserve('a'), reserve('a'), park('a'), limit('a', 2));
    expect(c.slotFor('tts', 'a')).toMatchObject({ activeTasks: 1, zombieTasks: 1 });
    expect(c.slotFor('tts', '')).toMatchObject({ activeTasks: 1, zombieTasks: 0 });
    for (const step of [release('a'), reap('a'), release('b')]) step(c);
    expect(counts(c)).toEqual([3, 0, 0, 3]);
  });
});

test.each([
  ['never seen', [reserve('b')]],
  ['never reserved', [limit('a', 2), reserve('b')]],
  ['released already', [reserve('b'), reserve('a'), release('a')]],
  ['known only from a heartbeat', [heartbeat(2, 1)]],
])('releasing or reaping what was %s changes nothing', (_, steps) => {
  const c = after(...steps);
  const before = counts(c);
  expect([c.release('tts', 'a'), c.release('tts', 'a', { zombie: true }), c.reapZombie('tts', 'a')]).not.toContain(
    true,
  );
  expect(counts(c)).toEqual(before);
});

test.each([
  [undefined, 10 * MINUTE],
  [0, MINUTE],
  [5 * MINUTE, 5 * MINUTE],
  [24 * 60 * MINUTE, 60 * MINUTE],
  [Infinity, 60 * MINUTE],
])('a park of %s ms lasts %i', (ttlMs, lastsMs) => {
  const early = after(reserve('a'), park('a', ttlMs), wait(lastsMs - 1));
  expect([early.expireZombies(), early.zombieTasks]).toEqual([0, 1]);
  const due = after(reserve('a'), park('a', ttlMs), wait(lastsMs));
  expect([due.zombieTasks, due.canAccept('tts', 'a'), due.expireZombies(), due.expireZombies()]).toEqual([
    0,
    true,
    1,
    0,
  ]);
});

test('a snapshot expires the parks that are due', () => {
  expect(after(reserve('a'), park('a'), wait(10 * MINUTE), heartbeat(0, 3)).expireZombies()).toBe(0);
});

test.each([
  [0, 0],
  [1, 1],
  [5, 3],
])('after a report of %i tasks, a model that had 3 has %i', (reported, left) => {
  const c = after(reserve('a'), reserve('a'), reserve('a'), heartbeat(reported, 1));
  expect(c.slotFor('tts', 'a').activeTasks).toBe(left);
});

test('resident models are replaced by a snapshot that lists them, and kept by one that does not', () => {
  const c = new WorkerCapacity({ workerId: 'w', maxConcurrentTasks: 1, residentModels: new Set(['tts:a']) });
  const resident = () => [c.isResident('tts', 'a'), c.isResident('tts', 'b:7b'), c.isResident('asr', 'a')];
  c.applySnapshot({ activeTasks: 0, availableSlots: 1 });
  expect(resident()).toEqual([true, false, false]);
  c.applySnapshot({ activeTasks: 0, availableSlots: 1, residentModels: ['tts:b:7b'] });
  expect(resident()).toEqual([false, true, false]);
});

test('a colon in a name does not join two slots', () => {
  const c = after();
  c.reserve('a:b', 'c');
  expect(c.release('a', 'b:c')).toBe(false);
});

test.each([
  ['options.maxConcurrentTasks', () => new WorkerCapacity({ workerId: 'w', maxConcurrentTasks: Number.NaN })],
  ['options.workerId', () => new WorkerCapacity({ maxConcurrentTasks: 1 })],
  ['slot.concurrency', limit('a', -1)],
  ['Did you mean "modelId"?', (c) => c.setSlot({ engine: 'tts', model: 'a' })],
  ['modelId', (c) => c.canAccept('tts')],
  ['engine', (c) => c.reserve('', 'a')],
  ['options.zombieTtlMs', park('a', Number.NaN)],
  ['Did you mean "zombie"?', release('a', { zombi: true })],
  ['snapshot.activeTasks', heartbeat(-1, 2)],
  ['snapshot.availableSlots', heartbeat(0, undefined)],
  ['snapshot.residentModels', (c) => c.applySnapshot({ activeTasks: 0, availableSlots: 9, residentModels: 'tts:a' })],
])('bad input names %s and changes nothing', (words, step) => {
  const c = after(reserve('a'));
  expect(() => step(c)).toThrow(invalidOption(words));
  expect(counts(c)).toEqual([3, 1, 0, 2]);
});

test('a clock that gives NaN is refused', () => {
  expect(() => after(reserve('a'), wait(Number.NaN), park('a'))).toThrow(invalidOption('options.now()'));
});
