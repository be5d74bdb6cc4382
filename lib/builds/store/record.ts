// What vramkit knows about a build's folder. Other versions may share the root, and they replace a folder whose record
// has a `version` that they do not know. So a field that they can safely ignore is added as optional, within version 1.
import { readFile } from 'node:fs/promises';
import { VramkitError } from '../../errors';
import * as check from '../../options/check';
import { decodeText } from '../../text/decode';
import { printable } from '../../text/printable';
import type { Build } from '../pins';
import type { UnpackedFile } from './unpacked-files';

export interface Failure {
  driver: string;
  reason: string;
  /** The digests of the pin that failed. Without them, it is the record's own pin. */
  sha256?: string[] | null;
}

export interface BuildRecord {
  version: 1;
  tag: string | null;
  /** The digests of the pin that this record is about. */
  sha256: string[];
  /** The files were found in place, so their release is unknown. They stand in for the pin until it changes. */
  adopted?: boolean | null;
  /** What was unpacked into the folder. Without this list, nothing in the folder may be deleted. */
  files?: UnpackedFile[] | null;
  failure?: Failure | null;
}

const digests = check.arrayOf(check.text);

const checkRecord: check.Check<BuildRecord> = check.stored({
  version: check.satisfying<1>('1', (value) => value === 1),
  tag: check.orNull(check.text),
  sha256: digests,
  adopted: check.orNull(check.boolean),
  files: check.orNull(check.arrayOf(check.stored({ name: check.text, fingerprint: check.text }))),
  failure: check.orNull(check.stored({ driver: check.text, reason: check.text, sha256: check.orNull(digests) })),
});

export function recordOf({ tag, archives }: Build): BuildRecord {
  return { version: 1, tag, sha256: archives.map(({ sha256 }) => sha256).sort() };
}

/** Whether a record's digests are those of this pin. */
export function isPinOf(sha256: readonly string[], build: Build): boolean {
  return sha256.join() === recordOf(build).sha256.join();
}

/** A record that is missing, damaged or of another version reads as undefined. */
export async function readRecord(file: string): Promise<BuildRecord | undefined> {
  try {
    return checkRecord(JSON.parse(decodeText(await readFile(file))), '');
  } catch {
    return undefined;
  }
}

/** Throws if `file` is someone else's JSON, which a record would replace. A damaged record, or a later version's, is ours. */
export async function refuseForeignRecord(file: string): Promise<void> {
  const json = await readFile(file)
    .then((bytes) => JSON.parse(decodeText(bytes)))
    .catch(() => null);
  const isOurs = Number.isInteger(json?.version) && (json.version > 1 || 'sha256' in json);
  if (isOurs || Object.keys(json ?? {}).length === 0) return;
  const message = `vramkit keeps a build's record at ${file}, and did not write the file that is there. Move it away`;
  throw new VramkitError('BUILD_UNAVAILABLE', printable(message));
}
