import { expect, test } from 'vitest';
import { maskedUrl, withMaskedUrls } from '../../dist/text/url.js';

test.each([
  ['http://127.0.0.1:8000/embed', 'http://127.0.0.1:8000/embed'],
  ['https://host/@scope/name', 'https://host/@scope/name'],
  ['http://ann:secret@host/a?key=secret&model=small', 'http://host/a?key=***&model=***'],
  ['http://ann:se@cret@host/', 'http://host/'],
  ['http://host/?mail=ann@secret', 'http://host/?mail=***'],
  ['http://host/?secret', 'http://host/?***'],
  ['http://host/?secret==&a=b=c', 'http://host/?***&a=***'],
  ['http://host/?key=sec#ret', 'http://host/?key=***#***'],
  ['http://host/e&api_key=sec/ret', 'http://host/e&api_key=***'],
  ['/login?token=secret', '/login?token=***'],
  ['//ann:secret@host/a', '//host/a'],
  ['ann:secret@host:8000/a?key=secret', 'host:8000/a?key=***'],
  ['http://ann:se/cret@host/a', 'http://host/a'],
  ['http://ann:se?cret@host/a', 'http://***'],
  ['host/a?key=sec@ret', '***'],
])('%s is shown as %s', (address, shown) => {
  expect(maskedUrl(address)).toBe(shown);
  expect(maskedUrl(shown)).toBe(shown);
});

test('a URL object is masked as its text is', () => {
  expect(maskedUrl(new URL('https://ann:secret@host/a.zip?sig=secret'))).toBe('https://host/a.zip?sig=***');
});

test.each([
  ['cannot start "http://ann:secret@host/a?key=secret": not found', 'cannot start "http://host/a?key=***": not found'],
  ['HTTP 307, a redirect to /login?next=secret.', 'HTTP 307, a redirect to /login?next=***.'],
  ["unknown option '--ulr=http://host/?key=secret'", "unknown option '--ulr=http://host/?key=***'"],
  ['Did you mean --json? See node_modules/@scope/a#b.', 'Did you mean --json? See node_modules/@scope/a#b.'],
])('the message %s is shown as %s', (message, shown) => {
  expect(withMaskedUrls(message)).toBe(shown);
});
