import type { Command } from 'commander';
import { printable } from '../../text/printable';
import { wrap } from '../../text/wrap';
import { type Examination, examine, type Finding } from '../doctor/examine';
import { examineGuardAndLimit } from '../doctor/limit';
import { verify } from '../doctor/verify';
import { renderVerification } from '../doctor/verify-report';
import { type Paint, painter, print, printJson } from '../terminal';

const COLOURS = { ok: 'green', warning: 'yellow', failed: 'red' } as const;
const INDENT = 21;

export function define(command: Command): void {
  command
    .description('show what was tried, what answered, and what to do')
    .option('--json', 'print the findings as JSON')
    .option('--verify', 'compare NVML with nvidia-smi, in a report that names no user or program')
    .addHelpText('after', '\nExit status: 0 if a GPU can be used, or with --verify if the two agree; else 1.')
    .action(async (flags: { json?: boolean; verify?: boolean }) => {
      const passed = await (flags.verify ? printVerification : printExamination)(flags.json === true);
      process.exitCode = passed ? 0 : 1;
    });
}

async function printExamination(json: boolean): Promise<boolean> {
  const examination = examine();
  if (examination.usable) examination.findings.push(...(await examineGuardAndLimit()));
  if (json) printJson(examination);
  else print(render(examination, painter(process.stdout)));
  return examination.usable;
}

function printVerification(json: boolean): boolean {
  const verification = verify();
  if (json) printJson(verification);
  else print(renderVerification(verification));
  return verification.verdict === 'agree';
}

function findingLines({ part, status, path, answer, remedy }: Finding, paint: Paint): string[] {
  const [first = '', ...rest] = [path ? `${path}: ${answer}` : answer, remedy].flatMap((text) =>
    text ? wrap(printable(text), INDENT) : [],
  );
  return [`${paint(COLOURS[status], status.padEnd(8))} ${part.padEnd(11)} ${first.trimStart()}`, ...rest];
}

function verdict({ usable, simulated, source, findings }: Examination): string {
  const works = (name: Finding['part']) => findings.some(({ part, status }) => part === name && status === 'ok');
  const next = works('addon') ? 'To try vramkit without one, run `vramkit demo`' : 'Start with the addon, above';
  if (!usable) return `No GPU can be used here. ${next}.`;
  const reads = simulated ? 'the GPUs are simulated (VRAMKIT_SIMULATE)' : `the GPUs are read through ${source}`;
  return `Usable: ${reads}${works('ledger') ? '.' : ',\nbut pools and `run` need the scope `process`, under which leases hold only within one process.'}`;
}

function render(examination: Examination, paint: Paint): string {
  const { platform, node, findings } = examination;
  const lines = findings.flatMap((finding) => findingLines(finding, paint));
  return [paint('dim', `${platform}, Node ${node}`), '', ...lines, '', verdict(examination)].join('\n');
}
