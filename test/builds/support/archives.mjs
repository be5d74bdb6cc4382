// Archives are written entry by entry, so that a test can make those that no packer would.
import { createCipheriv, createHash } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { Header } from 'tar';
import { ZipFile } from 'yazl';

export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Bytes that do not compress, the same on every run. */
export const noise = (length) =>
  createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(length));

/** An entry is { path, content, mode } or { path, link }; `type` and `size` override the header's. */
export function tarGz(entries) {
  const blocks = entries.flatMap(({ path, content = '', mode = 0o644, link, ...header }) => {
    const body = Buffer.from(content);
    const block = Buffer.alloc(512);
    const type = link ? 'SymbolicLink' : 'File';
    new Header({ path, mode, size: body.length, type, linkpath: link, mtime: new Date(0), ...header }).encode(block);
    return [block, body, Buffer.alloc(-body.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]), { level: 1 });
}

export async function zip(entries, options) {
  const file = new ZipFile();
  // yazl refuses a path that leaves the archive, so each goes in under a mask that is then lifted.
  const mask = (path, index) => String(index).padEnd(path.length, '#');
  entries.forEach(({ path, content = '', mode = 0o644, link }, index) => {
    const attributes = { mode: link ? 0o120777 : 0o100000 | mode, mtime: new Date(2020, 0), ...options };
    file.addBuffer(Buffer.from(link ?? content), mask(path, index), attributes);
  });
  file.end();
  const masked = (await buffer(file.outputStream)).toString('latin1');
  const lifted = entries.reduce((text, { path }, index) => text.replaceAll(mask(path, index), path), masked);
  return Buffer.from(lifted, 'latin1');
}

export const SERVER = { path: 'llama-b1/llama-server', content: 'the server', mode: 0o755 };

/** A build whose server is a shell script. */
export const scripted = (script) => tarGz([{ ...SERVER, content: `#!/bin/sh\n${script}\n` }]);
