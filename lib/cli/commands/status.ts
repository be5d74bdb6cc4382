import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { codeOf, messageOf, type Warning } from '../../errors';
import { hostStatus, type PoolStatus } from '../../leases/index';
import { printable } from '../../text/printable';
import { renderStatus } from '../status/render';
import { isLive, painter, print, printJson, remark } from '../terminal';

interface Flags {
  json?: boolean;
  watch?: boolean;
  all?: boolean;
}

const WATCH_INTERVAL_MS = 1000;
const CLEAR_SCREEN = '\x1b[H\x1b[J';

export function define(command: Command): void {
  command
    .description('show the cards, their processes, the leases and the queue (the default)')
    .option('--json', 'print the snapshot, with `leases` and `waiting`')
    .option('--watch', 'show it anew every second; with --json, one line each time')
    .option('--all', 'list every waiter, not only the first 20')
    .action((flags: Flags) => (flags.watch ? keepShowing(flags) : show(flags)));
}

async function readStatus(telemetry: boolean): Promise<PoolStatus> {
  const warnings: Warning[] = [];
  const onWarning = (warning: Warning) => warnings.push(warning);
  const status = await hostStatus({ onWarning, telemetry, waitForCounters: true });
  return { ...status, warnings: [...status.warnings, ...warnings] };
}

async function show({ json, watch: again, all }: Flags): Promise<void> {
  const status = await readStatus(!json);
  if (json) return printJson(status, again ? 0 : 2);
  const page = renderStatus(status, Date.now(), painter(process.stdout), all);
  if (!again) print(page);
  else print(isLive(process.stdout) ? CLEAR_SCREEN + page : `${page}\n`);
}

async function keepShowing(flags: Flags): Promise<void> {
  for (;;) {
    await show(flags).catch((error) => {
      if (codeOf(error) === 'INVALID_OPTION') throw error;
      // The last page must not stay up as if it were current.
      if (!flags.json && isLive(process.stdout)) print(CLEAR_SCREEN + printable(messageOf(error)));
      else remark(messageOf(error));
    });
    await sleep(WATCH_INTERVAL_MS);
  }
}
