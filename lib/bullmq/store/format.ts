// Class records, worker records and jobs all carry this version.
import { messageOf, type Warning } from '../../errors';
import { printable } from '../../text/printable';

export const FORMAT_VERSION = 1;

export function checkVersion(version: unknown): void {
  if (version === FORMAT_VERSION) return;
  throw new Error(`its format is version ${version}, and this vramkit reads ${FORMAT_VERSION}. Upgrade vramkit here`);
}

/** Reads the flat answer of HGETALL. A record that cannot be read is warned of, passed over and left as it is. */
export function readRecords<T>(
  kind: string,
  fields: string[],
  read: (record: Record<string, unknown>, id: string) => T,
  warn: (warning: Warning) => void,
): T[] {
  const records: T[] = [];
  for (let index = 0; index < fields.length; index += 2) {
    const id = fields[index] as string;
    try {
      const { version, ...record } = JSON.parse(fields[index + 1] as string);
      checkVersion(version);
      records.push(read(record, id));
    } catch (error) {
      const message = printable(`the record of ${kind} ${id} in Redis is skipped: ${messageOf(error)}.`);
      warn({ code: 'RECORD_UNREADABLE', message });
    }
  }
  return records;
}
