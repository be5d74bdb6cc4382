import { expect, test } from 'vitest';
import { decoderFor, decodeText } from '../../dist/text/decode.js';

const TEXT = '{"name": "café 😀"}\r\n';

test.for([
  ['UTF-8', Buffer.from(TEXT)],
  ['UTF-8 with a byte-order mark', Buffer.from(`\ufeff${TEXT}`)],
  ['UTF-16 LE with a byte-order mark', Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
  ['UTF-16 BE with a byte-order mark', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
])('reads %s', ([, bytes]) => {
  expect([decodeText(bytes), decoderFor(bytes).decode(bytes)]).toEqual([TEXT, TEXT]);
});
