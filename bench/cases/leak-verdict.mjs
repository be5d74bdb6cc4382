import { analyzeLeak } from '../../dist/leak/index.js';
import { Line } from '../../dist/leak/slope/line.js';
import { corpus, LEAKING, MiB, trace, unevenTrace } from '../../test/leak/traces.mjs';
import { median, row } from '../row.mjs';

// Kept for scoring: tune the estimate on other seeds.
const FIRST_SEED = 905_000_000;

/** The usual method, with the same warm-up and limit. */
function leastSquares(samples) {
  const judged = samples.filter(({ atMs }) => atMs >= 30_000);
  const line = new Line(judged.map(({ atMs, usedBytes }) => ({ minute: atMs / 60_000, mib: usedBytes / MiB })));
  return line.slope < 50 ? 'pass' : 'fail';
}

/** `counts` says which statuses are held against a trace that deserves another. */
function score(kind, make, { counts = () => true, atMost }) {
  let [count, ours, theirs, unsure] = [0, 0, 0, 0];
  for (const { expected, samples } of corpus(FIRST_SEED, 500, make)) {
    const { status } = analyzeLeak(samples).gates.find(({ name }) => name === 'slope');
    count += 1;
    if (status === 'inconclusive') unsure += 1;
    if (status !== expected && counts(status)) ours += 1;
    if (leastSquares(samples) !== expected) theirs += 1;
  }
  return row({
    work: `leak test, % of ${count} ${kind} traces with the wrong slope status: ${ours} traces (${unsure} are inconclusive)`,
    beside: `one least-squares line: ${theirs} (${((100 * theirs) / count).toFixed(1)}%)`,
    value: (100 * ours) / count,
    atMost,
  });
}

/** The mean time to judge `count` samples, over `times` calls. */
function timer(count, times) {
  const samples = trace(LEAKING['under bursts'], FIRST_SEED, { pollMs: 1_200_000 / count });
  return () => {
    const start = performance.now();
    for (let call = 0; call < times; call++) {
      if (analyzeLeak(samples).verdict !== 'fail') throw new Error('the leak was not found');
    }
    return (performance.now() - start) / times;
  };
}

function scaling() {
  // In turns of equal work, so that both sizes pay for their garbage and meet the same load on the machine.
  const [long, short] = [timer(200_000, 1), timer(20_000, 10)];
  const turns = Array.from({ length: 16 }, () => [long(), short()]).slice(1);
  const [longMs, shortMs] = [0, 1].map((size) => median(turns.map((turn) => turn[size])));
  return row({
    work: `analyzeLeak on 200,000 samples: ${longMs.toFixed(0)} ms`,
    beside: `on 20,000: ${shortMs.toFixed(1)} ms`,
    value: longMs / shortMs,
    atMost: 15,
  });
}

export default async function measure() {
  const thin = (shape, seed) => unevenTrace(shape, seed, { thin: true });
  return [
    score('even', trace, { atMost: 1 }),
    score('uneven', unevenTrace, { atMost: 1 }),
    score('thin', thin, { counts: (status) => status !== 'inconclusive' }),
    scaling(),
  ];
}
