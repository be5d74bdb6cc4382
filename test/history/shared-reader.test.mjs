// How much of the history is read for many jobs. The tests count reads and bytes, not time.
import fs from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';
import { JobHistory } from '../../dist/history/index.js';
import { hostWithHistory } from './support/host.mjs';
import { linesOf, MiB, recordWith } from './support/records.mjs';

afterEach(() => vi.restoreAllMocks());

const JOBS = 500;
const recordOf = (job, peakMiB = 100 + job) => recordWith({ key: `job-${job}`, peakBytes: peakMiB * MiB });
const each = (make, length = JOBS) => Array.from({ length }, (_, job) => make(job));

/** Writes a history of 5,000 keys, of which the jobs' are the oldest. Returns its size in bytes. */
function fill(path) {
  const records = each(recordOf, 10 * JOBS);
  const texts = [linesOf(records.slice(0, 5 * JOBS)), linesOf(records.slice(5 * JOBS))];
  fs.writeFileSync(`${path}.1`, texts[0]);
  fs.writeFileSync(path, texts[1]);
  return texts.join('').length;
}

/** Counts what is read from the history's two files from now on. */
function watchReads(path) {
  const { readSync } = fs;
  const inodes = [path, `${path}.1`].map((file) => fs.statSync(file).ino);
  const read = { times: 0, bytes: 0 };
  vi.spyOn(fs, 'readSync').mockImplementation((fd, ...rest) => {
    const bytes = readSync(fd, ...rest);
    if (inodes.includes(fs.fstatSync(fd).ino))
      Object.assign(read, { times: read.times + 1, bytes: read.bytes + bytes });
    return bytes;
  });
  return read;
}

const historyOf = (job) => new JobHistory(`job-${job}`, true, expect.unreachable);
const peaksOf = (histories) => histories.map((history) => history.learn().seenBytes / MiB);

test('queueing 500 jobs with different keys reads the history about twice, while others add to it', async () => {
  const { pool, path, waiters } = await hostWithHistory();
  await pool.acquire({});
  const sizeBytes = fill(path);
  const read = watchReads(path);
  for (let job = 0; job < JOBS; job++) {
    pool.spawn({ vram: 'auto', key: `job-${job}` }, process.execPath, ['-v']).catch(() => {});
    if (job % 50 > 0) continue;
    await waiters().toHaveLength(job + 1);
    fs.appendFileSync(path, linesOf([recordWith({ key: 'other' })]));
  }
  await waiters().toHaveLength(JOBS);
  expect((await pool.status()).waiting.map(({ vramBytes }) => vramBytes / MiB)).toEqual(each((job) => 356 + job));
  expect(read.bytes).toBeGreaterThan(sizeBytes);
  expect(read.bytes).toBeLessThan(2.5 * sizeBytes);
});

test('a new record is read once for all the waiting jobs, and changes only its own key', async () => {
  const { path } = await hostWithHistory();
  fill(path);
  const histories = each(historyOf);
  const before = peaksOf(histories);
  const read = watchReads(path);
  fs.appendFileSync(path, linesOf([recordOf(7, 9000)]));
  expect(peaksOf(histories)).toEqual(before.with(7, 9000));
  expect(read.times).toBeLessThan(10);
});

test('a rotation costs one more reading, not one for each key', async () => {
  const { path } = await hostWithHistory();
  const sizeBytes = fill(path);
  const histories = each((job) => historyOf(5 * JOBS + job));
  const before = peaksOf(histories);
  fs.renameSync(path, `${path}.1`);
  fs.writeFileSync(path, linesOf([recordOf(5 * JOBS + 7, 9000)]));
  const read = watchReads(path);
  expect(peaksOf(histories)).toEqual(before.with(7, 9000));
  expect(read.bytes).toBeLessThan(1.5 * sizeBytes);
});

test('a lone key with ten recent runs reads only the end of the history', async () => {
  const { path } = await hostWithHistory();
  const sizeBytes = fill(path);
  fs.appendFileSync(path, linesOf(each(() => recordOf(0, 700), 10)));
  const read = watchReads(path);
  expect(peaksOf([historyOf(0)])).toEqual([700]);
  expect(read.bytes).toBeLessThan(sizeBytes / 10);
});
