import { expect, test } from 'vitest';
import { decodeText } from '../../lib/text/decode';

const TEXT = '{"name": "café 😀"}\r\n';

test.for([
  ['UTF-8', (text) => Buffer.from(text)],
  ['UTF-16 LE', (text) => Buffer.from(text, 'utf16le')],
  ['UTF-16 BE', (text) => Buffer.from(text, 'utf16le').swap16()],
])('reads %s with and without a byte-order mark', ([, encode]) => {
  expect(decodeText(encode(TEXT))).toBe(TEXT);
  expect(decodeText(encode(`\ufeff${TEXT}`))).toBe(TEXT);
  expect(decodeText(encode(''))).toBe('');
});
