import { execFileSync } from 'node:child_process';
import { appendFileSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { median, row } from '../row.mjs';

const LIMIT_BYTES = 128 * 1024 ** 2;
const LEAK = fileURLToPath(new URL('../../dist/leak/index.js', import.meta.url));
const JUDGE = `
  const start = performance.now();
  require(process.argv[1]).runLeakTest({ from: process.argv[2] }).then(({ cards }) => {
    const [ms, megabytes] = [performance.now() - start, (process.resourceUsage().maxRSS * 1024) / 1e6];
    console.log(JSON.stringify({ ms, megabytes, readings: cards[0].sampleCount }));
  });`;

const used = (n) => 4000 + ((n * 7919) % 500);
const stamp = (n) => new Date(1.77e12 + n * 1000).toISOString().replaceAll('-', '/').replace('T', ' ').slice(0, -1);
const SMI = {
  header: 'timestamp, index, memory.used [MiB], memory.total [MiB]\n',
  line: (n) => `${stamp(n)}, 0, ${used(n)} MiB, 24564 MiB\n`,
};
const SHORT = { header: 'time,mem_used\n', line: (n) => `${1.77e9 + n},${used(n)}\n` };

/** Writes `share` of the rows that fit within the limit, and gives a function that judges them in a new process. */
function log(folder, { header, line }, share) {
  const rows = Math.floor((share * (LIMIT_BYTES - header.length)) / line(0).length);
  const path = join(folder, `${rows}.csv`);
  appendFileSync(path, header);
  for (let from = 0; from < rows; from += 50_000) {
    appendFileSync(path, Array.from({ length: Math.min(50_000, rows - from) }, (_, n) => line(from + n)).join(''));
  }
  return () => {
    const result = JSON.parse(execFileSync(process.execPath, ['-e', JUDGE, LEAK, path]));
    if (result.readings !== rows) throw new Error(`${result.readings} of ${rows} rows were read`);
    return result;
  };
}

export default async function measure() {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-bench-'));
  try {
    const [full, tenth] = [log(folder, SMI, 1), log(folder, SMI, 0.1)];
    const turns = Array.from({ length: 3 }, () => [full(), tenth()]);
    const [fullMs, tenthMs] = [0, 1].map((size) => median(turns.map((turn) => turn[size].ms)));
    const memory = (kind, results) =>
      row({
        work: `leak --from, MB of memory for 128 MiB of ${kind}: ${results[0].readings} rows`,
        beside: 'the file: 134 MB',
        value: Math.max(...results.map(({ megabytes }) => megabytes)),
        atMost: 400,
      });
    return [
      memory(
        "nvidia-smi's CSV",
        turns.map(([result]) => result),
      ),
      memory('short rows', [log(folder, SHORT, 1)()]),
      row({
        work: `leak --from on 128 MiB of nvidia-smi's CSV: ${(fullMs / 1000).toFixed(1)} s`,
        beside: `a tenth of the rows: ${(tenthMs / 1000).toFixed(2)} s`,
        value: fullMs / tenthMs,
        atMost: 12,
      }),
    ];
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
