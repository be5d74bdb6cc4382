import { expect, test } from 'vitest';
import * as check from '../../lib/options/check';

const options = check.object({ id: check.name, timeoutMs: check.number(0), tags: check.arrayOf(check.text) }, ['id']);

test('known fields pass, and undefined counts as left out', () => {
  expect(options({ id: 'a', timeoutMs: undefined, tags: ['x'] }, 'options')).toStrictEqual({ id: 'a', tags: ['x'] });
});

test.each([
  [{ id: 'a', timeout: 1 }, 'options: unknown option "timeout". Did you mean "timeoutMs"?'],
  [{ id: 'a', colour: 1 }, 'options: unknown option "colour". The nearest is'],
  [{ id: 'a', tgas: [] }, 'options: unknown option "tgas". Did you mean "tags"?'],
  [{ id: 'a', constructor: 1 }, 'options: unknown option "constructor"'],
  [{ id: 'a', timeoutMs: Number.NaN }, 'options.timeoutMs: expected a number of at least 0, received NaN'],
  [{ id: 'a', tags: ['x', 2] }, 'options.tags[1]: expected text, received 2'],
  [{ id: 'a', timeoutMs: '\x1b[2J' }, 'received "\ufffd[2J"'],
  [{}, 'options.id: expected text that is not empty, received undefined'],
  [null, 'options: expected an object, received null'],
])('%j is refused', (value, message) => {
  expect(() => options(value, 'options')).toThrow(
    expect.objectContaining({ code: 'INVALID_OPTION', message: expect.stringContaining(message) }),
  );
});
