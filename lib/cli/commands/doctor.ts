import type { Command } from 'commander';
import { printable } from '../../text/printable';
import { wrap } from '../../text/wrap';
import { type Examination, examine, type Finding } from '../doctor/examine';
import { type Paint, painter, print, printJson } from '../terminal';

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red' } as const;
const INDENT = 21;

export function define(command: Command): void {
  command
    .description('show what was tried, what answered, and what to do')
    .option('--json', 'print the findings as JSON')
    .addHelpText('after', '\nExit status: 0 if a GPU can be used, else 1.')
    .action(({ json }: { json?: boolean }) => {
      const examination = examine();
      if (json) printJson(examination);
      else print(render(examination, painter(process.stdout)));
      process.exitCode = examination.usable ? 0 : 1;
    });
}

function findingLines({ part, status, path, answer, remedy }: Finding, paint: Paint): string[] {
  const [first = '', ...rest] = [path ? `${path}: ${answer}` : answer, remedy].flatMap((text) =>
    text ? wrap(printable(text), INDENT) : [],
  );
  return [`${paint(COLOURS[status], status.padEnd(8))} ${part.padEnd(11)} ${first.trimStart()}`, ...rest];
}

function verdict({ usable, simulated, source, findings }: Examination): string {
  if (!usable) return 'No GPU can be used here. To try vramkit without one, run `vramkit demo`.';
  const shared = findings.some(({ part, status }) => part === 'ledger' && status === 'ok');
  const reads = simulated ? 'the GPUs are simulated (VRAMKIT_SIMULATE)' : `the GPUs are read through ${source}`;
  return `Usable: ${reads}${shared ? '.' : ',\nbut leases hold only within one process.'}`;
}

function render(examination: Examination, paint: Paint): string {
  const { platform, node, findings } = examination;
  const lines = findings.flatMap((finding) => findingLines(finding, paint));
  return [paint('dim', `${platform}, Node ${node}`), '', ...lines, '', verdict(examination)].join('\n');
}
