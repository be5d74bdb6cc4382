// What many ended jobs cost `jobs`, and what a large log costs `run` and `logs`. Linux only.
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { JobsFolder, newJobId } from '../../dist/jobs/store/folder.js';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const DAY_MS = 86_400_000;
const [SMALL_BYTES, LARGE_BYTES] = [1024 ** 2, 1024 ** 3];

const vramkit = (args, options) =>
  execFileSync(process.execPath, [CLI, ...args], { encoding: 'utf8', stdio: 'pipe', ...options })?.trim();

/** A folder with copies of one real job's record, whose ends are spread evenly over the last `days`. */
function folderWith(job, count, days) {
  const VRAMKIT_JOBS = `${process.env.VRAMKIT_JOBS}-${count}-${days}`;
  const folder = Object.assign(new JobsFolder(), { path: VRAMKIT_JOBS });
  folder.create();
  for (let number = 0; number < count; number++)
    folder.archive({ ...job, id: newJobId(), endedAtMs: Math.round(Date.now() - (number / count) * days * DAY_MS) });
  return { ...process.env, VRAMKIT_JOBS };
}

function listing() {
  vramkit(['wait', vramkit(['run', '--detach', '--', 'true'])]);
  const ended = join(process.env.VRAMKIT_JOBS, 'ended');
  const job = JSON.parse(readFileSync(join(ended, readdirSync(ended)[0]), 'utf8'));
  const hosts = [folderWith(job, 10, 0.5), folderWith(job, 10_000, 100), folderWith(job, 10_000, 0.5)];
  const times = hosts.map(() => []);
  for (let round = 0; round < 15; round++) {
    hosts.forEach((env, index) => {
      const start = performance.now();
      vramkit(['jobs'], { env, stdio: 'ignore' });
      times[index].push(performance.now() - start);
    });
  }
  const [few, spread, recent] = times.map(median);
  const beside = `with 10: ${few.toFixed(0)} ms`;
  return [
    row({
      work: `\`jobs\` with 10,000 jobs that ended over 100 days: ${spread.toFixed(0)} ms`,
      beside,
      value: spread / few,
      atMost: 2,
    }),
    row({
      work: `the same if all ended today, and are printed: ${recent.toFixed(0)} ms`,
      beside,
      value: recent / few,
      atMost: 2,
    }),
  ];
}

/** The peak resident memory of the job's runner and of `logs`, in MiB. */
function peaksWithLogOf(bytes) {
  const [runnerPeak, logsPeak, preload] = ['runner.peak', 'logs.peak', 'peak.cjs'].map((name) =>
    join(process.env.VRAMKIT_JOBS, name),
  );
  // The job's parent is its runner.
  const id = vramkit([
    'run',
    '--detach',
    '--',
    'sh',
    '-c',
    `yes | head -c ${bytes}; sleep 3; grep VmHWM /proc/$PPID/status >${runnerPeak}`,
  ]);
  vramkit(['wait', id]);
  const log = new JobsFolder().logPath(id);
  if (statSync(log).size !== bytes) throw new Error('the log is not whole');
  const note = `require('fs').writeFileSync(${JSON.stringify(logsPeak)}, String(process.resourceUsage().maxRSS))`;
  writeFileSync(preload, `process.on('exit', () => ${note})`);
  const printed = execFileSync('sh', ['-c', '"$@" | wc -c', 'sh', process.execPath, '-r', preload, CLI, 'logs', id], {
    stdio: 'pipe',
  });
  if (Number(printed) !== bytes) throw new Error('`logs` did not print it whole');
  rmSync(log);
  return [runnerPeak, logsPeak].map((path) => Number(/\d+/.exec(readFileSync(path, 'utf8'))) / 1024);
}

export default () =>
  onSimulatedHost('24G', () => {
    const rows = listing();
    const [small, large] = [SMALL_BYTES, LARGE_BYTES].map(peaksWithLogOf);
    const memory = ['run', 'logs'].map((command, at) =>
      row({
        work: `\`${command}\` with a log of 1 GiB: ${large[at].toFixed(0)} MiB`,
        beside: `of 1 MiB: ${small[at].toFixed(0)} MiB`,
        value: large[at] / small[at],
        atMost: 1.1,
      }),
    );
    return [...rows, ...memory];
  });
