import { expect, test } from 'vitest';
import { deriveConcurrency } from '../../lib/capacity';
import { cardCapacity } from '../../lib/capacity/card';
import { GiB, invalidOption } from '../match/fixtures.mjs';

test.each([
  ['a model above what is free', { freeBytes: 8 * GiB, minModelBytes: 8 * GiB + 1 }, 0],
  ['that, before compiled', { freeBytes: 0, minModelBytes: GiB, compiled: true }, 0],
  ['that, before the back end', { backend: 'cpu', freeBytes: 0, minModelBytes: GiB }, 0],
  ['a model of exactly what is free', { freeBytes: 8 * GiB, minModelBytes: 8 * GiB }, 1],
  ['compiled', { compiled: true }, 1],
  ...['mps', 'MLX', 'Cpu', '', null, undefined].map((backend) => [`the back end ${backend}`, { backend }, 1]),
  ...['CUDA', 'rocm'].map((backend) => [`the back end ${backend}`, { backend }, 4]),
  ['5 GiB a job', { freeBytes: 15 * GiB }, 3],
  ['a byte short of the third', { freeBytes: 15 * GiB - 1 }, 2],
  ['a model above 5 GiB', { freeBytes: 24 * GiB, minModelBytes: 10 * GiB }, 2],
  ['a model below 5 GiB', { freeBytes: 12 * GiB, minModelBytes: GiB }, 2],
  ['perJobBytes', { freeBytes: 7 * GiB, perJobBytes: 2 * GiB }, 3],
  ['nothing free and no model', { freeBytes: 0 }, 1],
  ['a lower max', { max: 2 }, 2],
  ['a higher max', { max: 10 }, 10],
  ['no max', { max: Infinity }, 16],
  ['sizes as text', { freeBytes: '24G', minModelBytes: '7 GiB', perJobBytes: '512M' }, 3],
])('%s', (_, options, jobs) => {
  expect(deriveConcurrency({ backend: 'cuda', freeBytes: 80 * GiB, ...options })).toBe(jobs);
});

test.each([
  [{ freeBytes: Number.NaN }, 'options.freeBytes'],
  [{ freeBytes: -1 }, 'options.freeBytes'],
  [{ freeBytes: undefined }, 'options.freeBytes'],
  [{ freeBytes: null }, 'options.freeBytes'],
  [{ freeBytes: '24' }, 'options.freeBytes'],
  [{ minModelBytes: Number.NaN }, 'options.minModelBytes'],
  [{ perJobBytes: 0 }, 'options.perJobBytes'],
  [{ max: 0 }, 'options.max'],
  [{ max: 1.5 }, 'options.max'],
  [{ compiled: 'no' }, 'options.compiled'],
  [{ backend: 7 }, 'options.backend'],
  [{ minModel: GiB }, 'Did you mean "minModelBytes"?'],
])('%o is refused', (options, words) => {
  expect(() => deriveConcurrency({ backend: 'cuda', freeBytes: GiB, ...options })).toThrow(invalidOption(words));
});

test.each([
  [null, 0, 0, 'memory-unknown', 'its memory cannot be read'],
  [0, 0, 0, 'full', 'no memory is available'],
  [6 * GiB, 7 * GiB, 0, 'model-too-large', '6 GiB available, and the model needs 7 GiB'],
  [3 * GiB, 0, 1, 'minimum', '3 GiB available is less than 5 GiB a job, so one at a time'],
  [24 * GiB, 7 * GiB, 3, 'memory', '24 GiB available at 7 GiB a job'],
  [80 * GiB, 0, 4, 'maximum', '80 GiB available at 5 GiB a job, held to the limit of 4'],
])('a card with %s bytes and a model of %s takes %i: %s', (availableBytes, modelBytes, jobs, rule, reason) => {
  expect(cardCapacity(availableBytes, modelBytes)).toEqual({ jobs, rule, reason });
});
