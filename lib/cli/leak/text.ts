import { type Recording, type Series, traceOf } from '../../leak/recording';
import type { Gate, LeakReport } from '../../leak/types';
import { printable } from '../../text/printable';
import type { Paint } from '../terminal';
import { textChart } from './text-chart';
import { cardFacts, figureOf, limitOf, processFacts, reasonOf, requestFacts, subjectOf } from './wording';

const COLOURS = { pass: 'green', fail: 'red', inconclusive: 'yellow', skipped: 'dim' } as const;

/** The report for a terminal, with the verdict last, where the eye falls. */
export function textReport(report: LeakReport, { series }: Recording, paint: Paint, width: number): string {
  const cards = report.cards.map((card, index) => [
    paint('bold', printable(card.label)),
    ...textChart(traceOf(series[index] as Series), card, report, width),
    `  ${cardFacts(card)
      .map((fact) => fact.join(' '))
      .join(' · ')}`,
    ...processFacts(card).map((fact) => `  ${printable(fact.join(' '))}`),
    '',
    ...gateTable(card.gates, paint),
  ]);
  const requests = report.requests ? requestFacts(report.requests) : [];
  const reason = reasonOf(report);
  const remarks = [...report.notes, ...report.doubts].filter((remark) => remark !== reason);
  const paragraphs = [
    [printable(`Leak test · ${subjectOf(report)}`)],
    ...cards,
    requests.map(([name, value]) => `${name.padEnd(10)}${printable(value)}`),
    remarks.map((remark) => `- ${printable(remark)}`),
    [`${paint(COLOURS[report.verdict], report.verdict.toUpperCase())}  ${printable(reason)}`],
  ];
  return paragraphs.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n');
}

function gateTable(gates: readonly Gate[], paint: Paint): string[] {
  const column = (cellOf: (gate: Gate) => string) => {
    const width = Math.max(...gates.map((gate) => cellOf(gate).length));
    return (gate: Gate) => cellOf(gate).padEnd(width);
  };
  const [status, name, figure, limit] = [
    column((gate) => gate.status),
    column((gate) => gate.name),
    column(figureOf),
    column(limitOf),
  ];
  return gates.map((gate) =>
    [
      '',
      paint(COLOURS[gate.status], status(gate)),
      name(gate),
      figure(gate),
      limit(gate),
      paint('dim', gate.message),
    ].join('  '),
  );
}
