/**
 * Each file in `cases/` has a default export: an async function that measures and returns rows made here.
 * `node bench/run.mjs NAME` runs one.
 *
 * @param {object} row
 * @param {string} row.work     what was measured, with its figure
 * @param {string} row.beside   what it is compared with, with its figure
 * @param {number} row.value    the ratio, or the figure that the goal is about
 * @param {number} [row.atMost] the goal
 * @param {number} [row.atLeast]
 */
export function row({ work, beside, value, atMost, atLeast }) {
  const goal = atMost !== undefined ? `≤ ${atMost}` : atLeast !== undefined ? `≥ ${atLeast}` : '';
  const met = value <= (atMost ?? Infinity) && value >= (atLeast ?? -Infinity);
  return { work, beside, value, goal, met };
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** The median time of `work` in milliseconds, over `runs` runs after one to warm up. */
export async function medianMs(runs, work) {
  await work();
  const times = [];
  while (times.length < runs) {
    const start = performance.now();
    await work();
    times.push(performance.now() - start);
  }
  return median(times);
}
