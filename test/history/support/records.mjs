// Also used by the benchmark and by child processes, so it imports nothing of vitest.
export const MiB = 1024 ** 2;
export const GiB = 1024 ** 3;

/** The record of a run that went well, with `changes`. */
export const recordWith = (changes) => ({
  version: 1,
  key: 'train',
  label: 'python',
  endedAtMs: Date.UTC(2026, 2, 1, 14, 5),
  simulated: true,
  cards: ['GPU-ee638686-0000-4000-8000-000000000000'],
  vramBytes: 0,
  limited: false,
  peakBytes: 5 * GiB,
  peakSource: 'process',
  wantedBytes: null,
  waitedMs: 1200,
  ranMs: 65_000,
  status: 0,
  outcome: 'succeeded',
  attempts: 1,
  ...changes,
});

export const linesOf = (records) => records.map((record) => `${JSON.stringify(record)}\n`).join('');
