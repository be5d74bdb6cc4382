import type { OutputKind } from '../../leak/files/output-file';
import { type Recording, type Series, traceOf } from '../../leak/recording';
import type { Gate, LeakReport } from '../../leak/types';
import { STYLE } from './html-style';
import { type Markup, markup } from './markup';
import { svgChart } from './svg-chart';
import { cardFacts, type Fact, figureOf, limitOf, processFacts, reasonOf, requestFacts, subjectOf } from './wording';

export const HTML_OUTPUT: OutputKind = {
  name: 'an HTML report',
  matches: (head) =>
    head.startsWith('<!doctype html>\n') && head.includes('</head>\n<body>\n<h1>VRAM leak test: <span'),
};

const factList = (facts: Fact[]) =>
  markup`<dl>${facts.map(([name, value]) => markup`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;

function gateTable(gates: readonly Gate[]): Markup {
  const rows = gates.map(
    (gate) => markup`
<tr><th>${gate.name}</th><td class="${gate.status}">${gate.status}</td><td>${figureOf(gate)}</td>
<td>${limitOf(gate)}</td><td>${gate.message}</td></tr>`,
  );
  const headings = ['gate', 'status', 'measured', 'allowed', 'detail'].map((heading) => markup`<th>${heading}</th>`);
  return markup`<div class="gates"><table><thead><tr>${headings}</tr></thead><tbody>${rows}</tbody></table></div>`;
}

/** One page that needs nothing else: no script, font or image. */
export function htmlPage(report: LeakReport, { series }: Recording): string {
  const { verdict, requests } = report;
  const reason = reasonOf(report);
  const remarks = [...report.doubts, ...report.notes].filter((remark) => remark !== reason);
  const cards = report.cards.map(
    (card, index) => markup`
<h2>${card.label}</h2>
<figure>${svgChart(traceOf(series[index] as Series), card, report)}
<figcaption><i></i>memory in use${card.trend && markup`<i class="trend"></i>the trend that was judged`}</figcaption></figure>
${factList([...cardFacts(card), ...processFacts(card)])}
${gateTable(card.gates)}`,
  );
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${verdict}: ${report.label || 'VRAM leak test'}</title>
<style>${STYLE}</style>
</head>
<body>
<h1>VRAM leak test: <span class="${verdict}">${verdict}</span></h1>
<p>${reason}</p>
<p class="subject">${subjectOf(report)}</p>
${remarks.length > 0 && markup`<ul>${remarks.map((remark) => markup`<li>${remark}</li>`)}</ul>`}
${cards.length > 0 ? cards : gateTable(report.gates)}
${requests && markup`<h2>Load</h2>${factList(requestFacts(requests))}`}
</body>
</html>
`.text;
}
