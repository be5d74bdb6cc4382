// A verification as plain text, laid out to be pasted into a bug report.
import { printable } from '../../text/printable';
import { MiB } from '../../text/quantities';
import { wrap } from '../../text/wrap';
import type { Comparison } from './compare';
import { counterLines } from './counters';
import type { Verification } from './verify';

const INDENT = 12;

const VERDICTS: Record<Verification['verdict'], string> = {
  agree: 'NVML and nvidia-smi agree.',
  differ: 'NVML and nvidia-smi differ. Please put this into a bug report.',
  unsettled: 'Memory changed too fast to compare. Try again when the cards are quiet.',
  incomplete: 'Nothing was compared: both sources must answer, for at least one card.',
};

const OUTCOMES: Record<Comparison['outcome'], string> = {
  same: 'same',
  'nvml-only': 'NVML only',
  changing: 'changing',
  different: 'DIFFERENT',
};

function comparisonLine({ field, nvml, nvidiaSmi, outcome }: Comparison): string {
  const show = (value: Comparison['nvml']) => {
    if (typeof value === 'number' && field.endsWith('Bytes')) return `${Math.round(value / MiB)} MiB`;
    return printable(String(value ?? 'unknown'));
  };
  const values = show(nvml) === show(nvidiaSmi) ? show(nvml) : `NVML ${show(nvml)}, nvidia-smi ${show(nvidiaSmi)}`;
  return `  ${OUTCOMES[outcome].padEnd(9)} ${field.replace(/Bytes$/, '').padEnd(18)} ${values}`;
}

function sourceLines({ name, path, failure, warnings }: Verification['sources'][number]): string[] {
  const texts = [[path, failure].filter(Boolean).join(': '), ...warnings];
  const [first = '', ...rest] = texts.flatMap((text) => wrap(printable(text), INDENT));
  return [name.padEnd(INDENT) + first.trimStart(), ...rest];
}

export function renderVerification(verification: Verification): string {
  const { vramkit, node, platform, kernel, addon, sources, comparisons, counters, simulated, verdict } = verification;
  const subjects = [...new Set(comparisons.map(({ subject }) => subject))];
  return [
    `vramkit ${vramkit}, Node ${node}, ${platform}, kernel ${printable(kernel)}`,
    '',
    'addon'.padEnd(INDENT) + (addon ?? 'not loaded'),
    ...sources.flatMap(sourceLines),
    ...subjects.flatMap((subject) => [
      '',
      subject,
      ...comparisons.filter((comparison) => comparison.subject === subject).map(comparisonLine),
    ]),
    ...(counters ? counterLines(counters) : []),
    '',
    VERDICTS[verdict] + (simulated ? ' The GPUs are simulated.' : ''),
  ].join('\n');
}
