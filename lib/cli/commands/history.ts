import type { Command } from 'commander';
import { checkKey, historyPath, type JobRecord, readHistory } from '../../history/index';
import { printable, shorten } from '../../text/printable';
import { formatBytes, formatDuration, plural } from '../../text/quantities';
import { table } from '../table';
import { painter, print, printJson, remark } from '../terminal';
import { localTime } from '../time';

const HEADING = ['ENDED', 'JOB', 'KEY', 'LABEL', 'OUTCOME', 'RESERVED', 'PEAK', 'WAITED', 'RAN'];

const EXAMPLES = `
Examples:
  vramkit history | tail
  vramkit history --key resnet --json | jq 'map(.peakBytes) | max'`;

export function define(command: Command): void {
  command
    .description('show your past jobs, oldest first, with the memory that each took')
    .option('--key <name>', 'only the runs with this key', (key) => checkKey(key, '--key'))
    .option('--json', 'print the records as a JSON array')
    .addHelpText('after', EXAMPLES)
    .action(showHistory);
}

function rowFor(record: JobRecord): string[] {
  const { outcome, status, simulated, vramBytes, peakBytes, peakSource } = record;
  return [
    localTime(record.endedAtMs),
    printable(shorten(record.jobId ?? '-', 24)),
    printable(record.key),
    printable(shorten(record.label ?? '-', 24)) + (simulated ? ' (simulated)' : ''),
    printable(shorten(outcome, 24)) + (status ? ` (${status})` : ''),
    vramBytes === 0 ? 'no size' : formatBytes(vramBytes),
    (peakSource === 'estimate' ? '~' : '') + formatBytes(peakBytes),
    formatDuration(record.waitedMs),
    formatDuration(record.ranMs),
  ];
}

function showHistory({ key, json }: { key?: string; json?: boolean }): void {
  const path = historyPath();
  const { records, unreadable } = path ? readHistory(path) : { records: [], unreadable: [] };
  const chosen = records.filter((record) => key === undefined || record.key === key);
  if (!path) remark('the history is off: VRAMKIT_HISTORY says so');
  if (unreadable.length > 0) {
    const lines = plural(unreadable.length, 'line');
    remark(printable(`warning: skipped ${lines}, damaged or from a newer vramkit. The first is ${unreadable[0]}`));
  }
  if (json) printJson(chosen);
  else if (chosen.length > 0) {
    const [heading = '', ...lines] = table([HEADING, ...chosen.map(rowFor)], 5);
    print([painter(process.stdout)('dim', heading), ...lines].join('\n'));
  } else if (path) print(printable(`No runs${key ? ` with the key "${key}"` : ''} in ${path}`));
}
