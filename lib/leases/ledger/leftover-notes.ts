// Small files in events/ that say whose memory may have outlived its lease. They need no lock, since they expire.
import { closeSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import type { Leftover } from '../model/entries';
import { newId } from '../model/id';
import { createReadable } from './files';
import { leftoverLine } from './format';

const NAME = /^(\d+)_(\d+)_[^_]+_(.+)\.(returning|abandoned)$/;

/** Best effort. The name alone says what matters most, so it works on a full disk and vramkit 0.1 can read it. */
export function writeNote(folder: string, leftover: Leftover): string {
  const { endedAt, bytes, memoryId, state } = leftover;
  const name = [Math.round(endedAt.wallMs), Math.ceil(bytes), newId(), Buffer.from(memoryId).toString('base64url')];
  const path = join(folder, `${name.join('_')}.${state}`);
  try {
    const fd = createReadable(path);
    try {
      writeSync(fd, `{"version":1}\n${JSON.stringify(leftoverLine(leftover))}\n`);
    } finally {
      closeSync(fd);
    }
  } catch {}
  return path;
}

/** What a note's name says. Undefined if it is no note. */
export function noteNamed(name: string): Leftover | undefined {
  const [, wallMs, bytes, memoryId, state] = NAME.exec(name) ?? [];
  if (memoryId === undefined) return undefined;
  return {
    state: state as Leftover['state'],
    memoryId: Buffer.from(memoryId, 'base64url').toString(),
    bytes: Number(bytes),
    pid: 0,
    pidNamespace: '',
    endedAt: { wallMs: Number(wallMs), clockMs: null },
    grant: null,
    survivors: [],
  };
}
