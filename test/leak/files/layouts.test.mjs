// Logs as people keep them. Unless a case says otherwise, a card gains 180 MiB a minute.
import { describe, expect, test } from 'vitest';
import { runLeakTest } from '../../../dist/leak/index.js';
import { log, saved } from '../support/logs.mjs';

const MiB = 1024 ** 2;
const judge = (content, options) => runLeakTest({ from: saved(content), ...options });
const refused = (words) => ({ code: 'INVALID_RECORDING', message: expect.stringContaining(words) });
const slopes = ({ cards }) => Object.fromEntries(cards.map((card) => [card.label, Math.round(card.slopeMiBPerMin)]));

test.each([
  ['time,mem_used_MB,mem_total_MB', ({ day, clock, used }) => `${day} ${clock},${used},24576`],
  ['Timestamp,GPU Memory Used (GB),GPU Memory Total (GB)', ({ iso, used }) => `${iso},${used / 1024},24.000`],
  ['ts,used_memory_bytes,free_memory_bytes', ({ ms, used }) => `${ms},${used * MiB},${(24_576 - used) * MiB}`],
  ['elapsed_s,gpu_mem_mib,total_mib,mem_used_%', ({ n, used }) => `${n * 10},${used},24576,16`],
  ['date,time,memoryUsedMB,memoryTotalMB', ({ day, clock, used }) => `${day},${clock},${used}.125,24576.000`],
  ['date;vram_used;vram_total', ({ clock, used }) => `Tue Mar  3 ${clock} CET 2026;${used}MiB;24 GiB`],
  ['time  used  total', ({ clock, used }) => `${clock}  ${used} MiB  24576 MiB`],
  ['timestamp,memory_used,memory.used,memory.total', ({ iso, used }) => `${iso},9,${used},24576`],
])('a header of its own: %s', async (header, row) => {
  const { cards } = await judge(log(header, row));
  expect(cards).toMatchObject([{ sampleCount: 60, totalBytes: 24_576 * MiB, slopeMiBPerMin: expect.closeTo(180) }]);
});

describe('units', () => {
  const scaled = (by) => log('timestamp,memory_used', ({ iso, used }) => `${iso},${(used * by).toFixed(3)}`);

  test.each([
    ['GiB', 1 / 1024],
    ['kb', 1024],
    ['bytes', MiB],
  ])('figures in %s need the unit', async (unit, by) => {
    await expect(judge(scaled(by))).rejects.toMatchObject(refused('Give the unit with options.unit'));
    expect(slopes(await judge(scaled(by), { unit }))).toEqual({ 'GPU 0': 180 });
  });

  test('three decimals are not thousands', async () => {
    const report = await judge(log('timestamp,memory_used(MB)', ({ iso, used }) => `${iso},${used - 3500}.125`));
    expect(report.cards[0].peakBytes).toBe(2270.125 * MiB);
  });

  test('an idle card needs none', async () => {
    const { cards } = await judge(log('timestamp,memory_used,memory_total', ({ iso }) => `${iso},3,24576`));
    expect(cards[0].peakBytes).toBe(3 * MiB);
  });
});

describe('the names of columns', () => {
  const columns = ['-', 'time[s]', 'index', 'memory.used'];
  const rows = ({ n, used }) => [`a,${n * 10},3,${used / 1024}`, `a,${n * 10},1,0.5`];

  test('replace a header, whose units still count', async () => {
    const content = log(['A title', 'run,when,which,held (GiB)'], rows);
    await expect(judge(content)).rejects.toMatchObject(refused('options.columns'));
    expect(slopes(await judge(content, { columns }))).toEqual({ 'GPU 3': 180, 'GPU 1': 0 });
  });

  test('must fit the file, and name the time and the memory', async () => {
    const content = log([], rows);
    await expect(judge(content, { columns: 'timestamp,memory.used' })).rejects.toMatchObject(refused('the 2 cells'));
    await expect(judge(content, { columns: 'timestamp,memroy.used' })).rejects.toMatchObject({
      code: 'INVALID_OPTION',
    });
  });

  test('are not made to fit by cutting a row with commas at its spaces', async () => {
    const content = log([], ({ used }) => `2026/03/03 10:00:00.000, 0, ${used}, 24564`);
    const columns = 'timestamp,-,index,memory.used,memory.total';
    await expect(judge(content, { columns })).rejects.toMatchObject(refused('the 5 cells'));
  });

  test.each([
    ['whether to read "mem_used" or "gpu_mem_used"', 'time,mem_used,gpu_mem_used', ({ iso }) => `${iso},900,900`],
    ['no column of times', 'index, memory.used [MiB]', ({ used }) => `0, ${used} MiB`],
    ['name it time[s]', 'time,memory_used', ({ n, used }) => `${n},${used}`],
  ])('are asked for: %s', async (words, header, row) => {
    await expect(judge(log(header, row))).rejects.toMatchObject(refused(words));
  });
});

describe('cards', () => {
  const staggered = (header, first, second) =>
    log(header, ({ ms, used }) => [`${ms},${first},${used}`, `${ms + 5000},${second},300`]);

  test.each([
    ['device', 'cuda:4', 'cuda:7', { 'GPU 4': 180, 'GPU 7': 0 }],
    ['gpu', 'GPU-aa', 'GPU-bb', { 'GPU-aa': 180, 'GPU-bb': 0 }],
    ['host,gpu_id', 'a,0', 'b,0', { 'GPU 0 on a': 180, 'GPU 0 on b': 0 }],
  ])('keep their names under %s', async (column, first, second, expected) => {
    expect(slopes(await judge(staggered(`timestamp,${column},mem_used`, first, second)))).toEqual(expected);
  });

  test.each([
    ['slot', 0, 1, '"slot" may tell cards apart'],
    ['gpu', 'Tesla T', 'RTX A', 'cannot tell which card'],
    ['mem_total', 24_576, 8192, 'cannot tell which card'],
  ])('are not merged when only %s differs', async (column, first, second, words) => {
    await expect(judge(staggered(`timestamp,${column},mem_used`, first, second))).rejects.toMatchObject(refused(words));
  });

  test('one card read at an uneven pace stays one', async () => {
    const row = ({ n, ms, used }) => (n % 6 ? [] : [0, 1, 2, 3, 4].map((s) => `${ms + 1000 * s},${used + 3 * s}`));
    expect(slopes(await judge(log('timestamp,mem_used', row)))).toEqual({ 'GPU 0': 180 });
  });

  test('one that falls off the bus cannot pass', async () => {
    const lost = 'Unable to determine the device handle for GPU1: 0000:02:00.0: Unknown Error';
    const rows = ({ n, iso }) => [`${iso},0,900`, n < 20 ? `${iso},1,900` : lost];
    expect(await judge(log('timestamp,index,memory.used', rows))).toMatchObject({
      verdict: 'inconclusive',
      doubts: [expect.stringContaining('GPU 1 has memory figures for only 3m 10s')],
      notes: [expect.stringContaining('40 error lines')],
    });
  });
});

describe('--query-compute-apps', () => {
  test('judges each process, and notes those that were brief', async () => {
    const rows = ({ n, iso, used }) => [`${iso}, 7, 900 MiB`, `${iso}, 8, ${used} MiB`, `${iso}, ${100 + n}, 500 MiB`];
    const report = await judge(log('timestamp, pid, used_gpu_memory [MiB]', rows));
    expect(slopes(report)).toEqual({ 'process 7': 0, 'process 8': 180 });
    expect(report.notes).toEqual(['Processes too short-lived to judge: 60.']);
  });

  test.each([
    ['gpu_uuid', 'GPU-a', 'GPU-b'],
    ['process_name', 'python', 'python'],
  ])('keeps the two cards of one process apart, with %s', async (column, first, second) => {
    const rows = ({ iso, used }) => [`${iso}, ${first}, 7, 900 MiB`, `${iso}, ${second}, 7, ${used} MiB`];
    const report = await judge(log(`timestamp, ${column}, pid, used_gpu_memory [MiB]`, rows));
    expect(Object.values(slopes(report))).toEqual([0, 180]);
  });
});

describe('dmon', () => {
  const header = ['#Time        gpu     sm    mem     fb   bar1', '#HH:MM:SS    Idx      %      %     MB     MB'];

  test('is read across midnight, with its header repeated', async () => {
    const rows = ({ n, clock, used }) => [
      ...(n % 20 === 19 ? header : []),
      ` ${clock}      1     90     40   ${used}      5`,
      ` ${clock}      3      -      -    300      5`,
    ];
    expect(slopes(await judge(log(header, rows, { start: '2026-03-03T23:55Z' })))).toEqual({
      'GPU 1': 180,
      'GPU 3': 0,
    });
  });

  test.each([
    ['# gpu     fb   bar1', '    0   4000      5'],
    ['#Time    gpu     sm    mem', '10:00:00   0     90     40'],
  ])('without times or memory is refused: %s', async (...lines) => {
    await expect(judge(lines.join('\n'))).rejects.toMatchObject(refused('dmon -s m -o DT'));
  });
});

test("nvidia-smi's own table gives its cards, and neither slices nor processes", async () => {
  const table = ({ clock, used }) => `Tue Mar  3 ${clock} 2026       
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 550.54       Driver Version: 550.54       CUDA Version: 12.4     |
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   2  NVIDIA A30           On  | 00000000:01:00.0 Off |                   On |
| N/A   40C    P0    60W / 165W |    900MiB / 24576MiB |     N/A      Default |
|                               |                      |              Enabled |
+-------------------------------+----------------------+----------------------+
|   5  GeForce RTX 3090    WDDM | 00000000:02:00.0  On |                  N/A |
|  0%   60C    P2   200W / 350W |   ${used}MiB / 24576MiB |     90%      Default |
+-------------------------------+----------------------+----------------------+
|   6  NVIDIA GB10          On  | 00000000:03:00.0 Off |                  N/A |
| N/A   40C    P0     9W /  N/A | Not Supported        |      0%      Default |
+-------------------------------+----------------------+----------------------+
| MIG devices:                                                                |
|  2    1   0   0  |     13MiB / 11968MiB | 28      0 |  2   0    2    0    0 |
|                  |      0MiB / 16383MiB |           |                       |
| Processes:                                                                  |
|    5   N/A  N/A      4242      C   python                           3900MiB |
`;
  const report = await judge(log([], table));
  expect(slopes(report)).toEqual({ 'GPU 2 (NVIDIA A30)': 0, 'GPU 5 (GeForce RTX 3090)': 180 });
  expect(report.doubts).toEqual([expect.stringMatching(/no memory figure in \d+ rows of GPU 6 \(NVIDIA GB10\)/)]);
});

describe('a jump of an hour', () => {
  const jumping = (start, hours, zone = '') => {
    const stamp = ({ n, ms }) => new Date(ms + (n < 30 ? 0 : hours * 3_600_000)).toISOString().replace('Z', zone);
    return log('timestamp,memory.used', (round) => `${stamp(round)},${round.used}`, { start });
  };

  test.each([
    ['back', -1],
    ['forward', 1],
  ])('%s at night is a change of the clock', async (way, hours) => {
    const report = await judge(jumping('2026-03-08T01:55Z', hours));
    expect(report).toMatchObject({ durationMs: 590_000, notes: [expect.stringContaining(`went ${way} an hour`)] });
    expect(slopes(report)).toEqual({ 'GPU 0': 180 });
  });

  test.each([
    ['by day', jumping('2026-03-08T10:55Z', 1)],
    ['in UTC', jumping('2026-03-08T01:55Z', 1, 'Z')],
  ])('forward %s is a gap', async (_, content) => {
    expect(await judge(content)).toMatchObject({ durationMs: 4_190_000, notes: [] });
  });
});
