import type { OutputKind } from '../../leak/files/output-file';
import type { Gate, LeakReport } from '../../leak/types';
import { type Markup, markup } from './markup';
import { breachOf, processFacts, requestFacts, subjectOf } from './wording';

/** JUnit has no "inconclusive". As an error it turns the build red without claiming a leak. */
const ELEMENTS = { fail: 'failure', inconclusive: 'error', skipped: 'skipped' };

export const JUNIT_OUTPUT: OutputKind = {
  name: 'a JUnit report',
  matches: (head) => /^<\?xml .*\n<testsuites name="vramkit leak" /.test(head),
};

interface Case {
  group: string;
  name: string;
  status: Gate['status'];
  message: string;
}

function caseOf(group: string, gate: Gate): Case {
  const figure = gate.value === null ? '' : `${breachOf(gate)}: `;
  return { group, name: gate.name, status: gate.status, message: figure + gate.message };
}

function testcase({ group, name, status, message }: Case): Markup {
  const result =
    status === 'pass'
      ? markup`<system-out>${message}</system-out>`
      : markup`<${ELEMENTS[status]} message="${message}">${message}</${ELEMENTS[status]}>`;
  return markup`    <testcase classname="${group}" name="${name}">${result}</testcase>\n`;
}

/** A test case for each gate on each card, and one more for the doubts about the run as a whole. */
export function junitXml(report: LeakReport): string {
  const { cards, doubts, notes, requests } = report;
  const groups = cards.length > 0 ? cards : [{ label: 'run', gates: report.gates }];
  const cases = groups.flatMap(({ label, gates }) => gates.map((gate) => caseOf(label, gate)));
  if (doubts.length > 0)
    cases.push({ group: 'run', name: 'evidence', status: 'inconclusive', message: doubts.join(' ') });

  const count = (wanted: Gate['status']) => cases.filter(({ status }) => status === wanted).length;
  const totals = markup`tests="${cases.length}" failures="${count('fail')}" errors="${count('inconclusive')}" time="${report.durationMs / 1000}"`;
  const output = [
    subjectOf(report),
    ...cards.flatMap((card) => processFacts(card).map(([name, value]) => `${name} (${card.label}): ${value}`)),
    ...(requests ? requestFacts(requests) : []).map((fact) => fact.join(': ')),
    ...notes,
  ];
  return markup`<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="vramkit leak" ${totals}>
  <testsuite name="${report.label || 'vramkit leak'}" ${totals} skipped="${count('skipped')}">
${cases.map(testcase)}    <system-out>${output.map((line) => markup`${line}\n`)}</system-out>
  </testsuite>
</testsuites>
`.text;
}
