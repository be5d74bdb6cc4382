import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { simulateGpus } from '../../dist/testing/index.js';
import { row } from '../row.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const [RPM, SECONDS, ANSWER_MS] = [6000, 20, 3000];

/** The rate is taken where the requests arrive, not from the sender's own count. */
export default async function measure() {
  const arrivals = [];
  const server = createServer((_, response) => {
    arrivals.push(performance.now());
    setTimeout(() => response.end(), ANSWER_MS);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const gpus = simulateGpus('24G');
  // A server that holds no memory cannot pass.
  gpus.allocate('1G');
  try {
    const url = `http://127.0.0.1:${server.address().port}/`;
    const flags = `--rpm ${RPM} --duration ${SECONDS} --poll 1 --warmup 0 --cooldown 0`.split(' ');
    const env = { ...process.env, ...gpus.env };
    await promisify(execFile)(process.execPath, [CLI, 'leak', '--url', url, ...flags], { env });
  } finally {
    server.close();
    gpus.close();
  }
  const rpm = ((arrivals.length - 1) * 60_000) / (arrivals.at(-1) - arrivals[0]);
  const due = (RPM * SECONDS) / 60;
  return [
    row({
      work: `leak test's load, % off with ${ANSWER_MS / 1000} s answers: ${arrivals.length} arrived, ${rpm.toFixed(0)} a minute`,
      beside: `asked for: ${due}, ${RPM} a minute`,
      value: 100 * Math.max(Math.abs(rpm / RPM - 1), Math.abs(arrivals.length / due - 1)),
      atMost: 1,
    }),
  ];
}
