// Makes docs/terminal.svg from what `vramkit` and `vramkit demo` really print. Needs a build, and util-linux's `script`.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { simulateGpus } from '../dist/testing/index.js';
import { inRoot } from './staleness.mjs';

const CLI = inRoot('dist/cli/main.js');
const COLOURS = { 1: '#ffffff', 2: '#8b949e', 31: '#ff7b72', 32: '#56d364', 33: '#e3b341', 36: '#56c8d8' };
const CELL = { width: 8.4, height: 18 };

const gpus = simulateGpus('2x24G');
const env = {
  ...process.env,
  ...gpus.env,
  VRAMKIT_HISTORY: 'off',
  TERM: 'xterm',
  NO_COLOR: '',
  NODE: process.execPath,
  CLI,
};

/** A job that allocates `takes` and stays until we end. */
async function startJob(label, vram, takes, ...flags) {
  const source = `require('vramkit/testing').allocate('${takes}'); console.error('ready'); process.stdin.resume()`;
  const args = [CLI, 'run', '--label', label, '--vram', vram, ...flags, '--', process.execPath, '-e', source];
  const job = spawn(process.execPath, args, { cwd: inRoot('.'), env });
  while (!/ready|waiting/.test(await once(job.stderr, 'data')));
  return job;
}

function onTerminal(args) {
  const output = execFileSync('script', ['-qec', `"$NODE" "$CLI" ${args}`, '/dev/null'], { env, encoding: 'utf8' });
  return [`\x1b[32m$\x1b[0m vramkit ${args}`, ...output.split('\r\n').map((line) => line.split('\r').at(-1))];
}

/** Each word is set at its own column, so that the picture does not depend on the viewer's font. */
function draw(line, row) {
  let column = 0;
  const pieces = `0m${line}`.split('\x1b[').flatMap((piece) => {
    const [, code, text] = /^(\d+)m(.*)$/.exec(piece);
    const start = column;
    column += text.length;
    return [...text.matchAll(/\S+( \S+)*/g)].map(({ 0: words, index }) => {
      const place = `x="${(16 + (start + index) * CELL.width).toFixed(1)}" y="${28 + row * CELL.height}"`;
      const escaped = words.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
      return `<text ${place} textLength="${(words.length * CELL.width).toFixed(1)}" fill="${COLOURS[code] ?? '#d0d7de'}">${escaped}</text>`;
    });
  });
  return pieces.join('');
}

const jobs = [
  await startJob('whisper', '10G', '9.5G', '--resident'),
  await startJob('embeddings', '8G', '2G'),
  await startJob('finetune', '20G', '17G'),
  await startJob('evaluate', '12G', '12G'),
];
const status = onTerminal('status');
for (const job of jobs.reverse()) {
  job.kill();
  await once(job, 'exit');
}
const lines = [...onTerminal('demo').slice(0, 7), '', ...status];
gpus.close();

const size = `width="${32 + 80 * CELL.width}" height="${20 + lines.length * CELL.height}"`;
writeFileSync(
  inRoot('docs/terminal.svg'),
  `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="14">
<rect ${size} rx="8" fill="#0d1117"/>
${lines.map(draw).filter(Boolean).join('\n')}
</svg>
`,
);
