import { markup } from './markup';

export const STYLE = markup`
:root { color-scheme: light dark; --page: #fff; --ink: #1f2328; --faint: #59636e; --rule: #d8dee4; --band: #eff2f5;
  --memory: #0969da; --trend: #bc4c00; --pass: #1a7f37; --fail: #cf222e; --inconclusive: #9a6700; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0d1117; --ink: #e6edf3; --faint: #9198a1; --rule: #30363d; --band: #1b222c;
    --memory: #58a6ff; --trend: #ffa657; --pass: #3fb950; --fail: #ff7b72; --inconclusive: #d29922; }
}
body { max-width: 900px; margin: 32px auto; padding: 0 16px; background: var(--page); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 28px; }
h2 { margin: 32px 0 8px; font-size: 18px; }
p { margin: 4px 0; }
.subject, .skipped, dt, figcaption, thead { color: var(--faint); }
.pass { color: var(--pass); } .fail { color: var(--fail); } .inconclusive { color: var(--inconclusive); }
figure { margin: 0; }
figure, .gates { overflow-x: auto; }
svg, table { width: 100%; min-width: 620px; }
svg text { fill: var(--faint); font-size: 12px; }
rect { fill: var(--band); } rect.load { fill: none; }
.grid { stroke: var(--rule); }
.limit { stroke: var(--fail); stroke-dasharray: 2 4; }
.memory { fill: none; stroke: var(--memory); stroke-width: 1.5; stroke-linejoin: round; stroke-linecap: round; }
.trend { stroke: var(--trend); stroke-width: 3; stroke-dasharray: 9 6; }
figcaption { font-size: 13px; text-align: center; }
figcaption i { display: inline-block; width: 24px; margin: 0 6px 3px 16px; border-top: 2px solid var(--memory); }
figcaption i.trend { border-top: 3px dashed var(--trend); }
dl { display: flex; flex-wrap: wrap; gap: 8px 36px; }
dt { font-size: 13px; } dd { margin: 0; font-weight: 600; }
table { border-collapse: collapse; }
th, td { padding: 6px 16px 6px 0; border-bottom: 1px solid var(--rule); text-align: left; vertical-align: top; white-space: nowrap; }
thead th { font-size: 13px; font-weight: 400; }
td[class] { font-weight: 600; } td:last-child { white-space: normal; }
`;
