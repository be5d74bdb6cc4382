import { truncateSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { runLeakTest } from '../../../dist/leak/index.js';
import { saved, smiLog } from '../support/logs.mjs';
import { leak, statuses } from '../support/rig.mjs';

const MiB = 1024 ** 2;
const judge = (content, options) => runLeakTest({ from: saved(content), ...options });
const refused = (words) => ({ code: 'INVALID_RECORDING', message: expect.stringContaining(words) });

describe('an nvidia-smi log', () => {
  const LOG = smiLog();
  const bare = LOG.replaceAll(' MiB', '');
  const stamps = (form) => LOG.replace(/(\d{4})\/(\d\d)\/(\d\d) (\d\d):(\d\d):(\d\d)\.(\d+)/g, form);
  const withLine = (number, text) =>
    LOG.split('\n')
      .with(number - 1, text)
      .join('\n');
  const [header, ...rows] = LOG.trimEnd().split('\n');

  test.each(
    Object.entries({
      'as written': LOG,
      'without units': bare,
      'without an index': LOG.replace(/, (index|0|1),/g, ','),
      'with CRLF and a byte-order mark': `\ufeff${LOG.replaceAll('\n', '\r\n')}`,
      'as UTF-16': Buffer.from(`\ufeff${LOG}`, 'utf16le'),
      'with tabs': LOG.replaceAll(', ', '\t'),
      'with semicolons and decimal commas': bare.replaceAll(', ', ';').replace(/\.(?=\d)/g, ','),
      'quoted, with thousands grouped': bare
        .replace(/(?<=, \d+)(\d{3})\b/g, ',$1')
        .replace(/^.+$/gm, (line) => `"${line.replaceAll(', ', '","')}"`),
      'in scientific notation': LOG.replace(/(\d+) MiB/g, (_, figure) => Number(figure).toExponential()),
      'under a title, with empty rows': `GPU log,,,\n,,,\n${LOG},,,\n`,
      'with its header repeated': withLine(101, `${rows[99]}\n${header}`),
      'newest first': [header, ...rows.toReversed()].join('\n'),
      'newest first, without an index': [header, ...rows.toReversed()].join('\n').replace(/, (index|0|1),/g, ','),
      'cut in mid-figure': `${LOG}2026/02/01 00:10:10.120, 0, 6000 MiB, 24`,
      'with the day first': stamps('$3.$2.$1 $4:$5:$6'),
      'with the month first': stamps('$2/$3/$1 $4:$5:$6'),
      'with the seconds dropped': stamps('$2/$3/$1 $4:$5'),
      'with only minutes and seconds': stamps('$5:$6.1'),
    }),
  )('%s', async (_, content) => {
    const { cards } = await judge(content);
    expect(cards).toMatchObject([
      { label: 'GPU 0', sampleCount: 121, peakBytes: 6000 * MiB, totalBytes: 24_564 * MiB, slopeMiBPerMin: 0 },
      { label: 'GPU 1', baselineBytes: 900 * MiB, finalBytes: 3300 * MiB, slopeMiBPerMin: expect.closeTo(120, 1) },
    ]);
    expect(cards.map(statuses)).toEqual([
      { peak: 'pass', slope: 'pass', oom: 'skipped', recovery: 'skipped' },
      { peak: 'pass', slope: 'fail', oom: 'skipped', recovery: 'skipped' },
    ]);
  });

  test('of one card, with only the time and the memory', async () => {
    const report = await judge(LOG.replace(/^.*, 0, .*\n/gm, '').replace(/, (index|1),(.*),.*/g, ',$2'));
    expect(report).toMatchObject({ verdict: 'fail', cards: [{ sampleCount: 121, totalBytes: null }] });
  });

  test('is judged for one card, or by other limits', async () => {
    expect((await judge(LOG, { device: 0 })).verdict).toBe('pass');
    expect((await judge(LOG, { maxSlopeMiBPerMin: 130 })).verdict).toBe('pass');
    await expect(judge(LOG, { device: 2 })).rejects.toThrow('The cards are: GPU 0, GPU 1');
  });

  test('may have readings that are not known', async () => {
    const { cards } = await judge(withLine(10, rows[8].replace('6000 MiB', '[N/A]')));
    expect(cards.map(({ sampleCount }) => sampleCount)).toEqual([120, 121]);
  });

  test.each([
    ['has no figures', (text) => text.replace(/, 1, \d+ MiB/g, ', 1, [N/A]'), '121 rows of GPU 1'],
    ['has none at the end', (text) => text.replace(/, 1, 3\d{3} MiB/g, ', 1, [N/A]'), '16 rows of GPU 1'],
    ['is lost', (text) => text.replace(/^.*, 1, .*$/gm, 'Unable to determine the device handle for GPU1'), 'line 3'],
  ])('in which a card %s passes only for the other card', async (_, change, words) => {
    const doubts = [expect.stringContaining(words)];
    expect(await judge(change(LOG), { maxSlopeMiBPerMin: 130 })).toMatchObject({ verdict: 'inconclusive', doubts });
    expect((await judge(change(LOG), { device: 0 })).verdict).toBe('pass');
  });

  test('that ends with a failing driver does not pass', async () => {
    const report = await judge(`${LOG}Failed to initialize NVML: Driver/library version mismatch\n`, { device: 0 });
    expect(report).toMatchObject({ verdict: 'inconclusive', doubts: [expect.stringContaining('line 244')] });
  });

  test.each([
    ['line 1: no header', ''],
    ['line 1: no header', rows.join('\n')],
    ['line 1: no readings', `${header}\n`],
    ['line 2: memory.used [GiB] is "6000 MiB"', LOG.replace('[MiB]', '[GiB]')],
    ['line 10: memory.used [MiB] is "lots"', withLine(10, rows[8].replace('6000 MiB', 'lots'))],
    ['line 10: the timestamp "########"', withLine(10, '########, 0, 6000 MiB, 24564 MiB')],
    ["line 10: 1 of the header's 4 cells", withLine(10, 'epoch 3 done')],
    ['line 10: time goes backwards', withLine(10, rows[0])],
    ['line 244: longer than 1 MiB', LOG + 'x'.repeat(3 * MiB)],
    ['a workbook', 'PK\x03\x04'],
  ])('is refused: %s', async (words, content) => {
    await expect(judge(content)).rejects.toMatchObject(refused(words));
  });

  test('is refused past 128 MiB', async () => {
    const from = saved(LOG);
    truncateSync(from, 129 * MiB);
    await expect(runLeakTest({ from })).rejects.toMatchObject(refused('larger than 128 MiB'));
  });
});

describe('a recording', () => {
  const limits = { maxPeakPercent: 85, maxSlopeMiBPerMin: 200, maxRecoveryPercent: 20, warmupMs: 0 };
  const header = {
    format: 'vramkit-leak',
    version: 1,
    startedAt: '',
    label: 'a',
    target: null,
    simulated: false,
    limits,
  };
  const entries = Array.from({ length: 20 }, (_, minute) => ({
    type: 'sample',
    atMs: minute * 60_000,
    cards: [{ label: 'GPU 0', index: 0, uuid: null, usedBytes: (5000 + 100 * minute) * MiB, totalBytes: null }],
  }));
  const lines = (...values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');
  const CUT = lines(header, ...entries);
  const FILE = CUT + lines({ type: 'end', atMs: 1_140_000 });

  test('keeps its own limits unless others are given', async () => {
    expect((await judge(FILE)).verdict).toBe('pass');
    expect((await judge(FILE, { maxSlopeMiBPerMin: 50 })).verdict).toBe('fail');
  });

  test('that was cut off cannot pass, but can fail', async () => {
    expect(await judge(CUT)).toMatchObject({
      verdict: 'inconclusive',
      doubts: [expect.stringContaining('stops short')],
    });
    expect((await judge(CUT, { maxSlopeMiBPerMin: 50 })).verdict).toBe('fail');
  });

  test.each([
    ['the memory of GPU 1 cannot be read: it is lost', { device: 0 }],
    ["The cards are this machine's: make sure that gpu7 runs on them.", { device: 0 }],
    ["No GPU's memory can be read, so the server's RAM stands in. This says nothing about its VRAM.", { ram: true }],
    ['A reading failed: the driver did not answer', null],
  ])('with the note "%s" of an earlier version passes only with %j', async (message, options) => {
    const file = FILE + lines({ type: 'note', message });
    expect(await judge(file)).toMatchObject({ verdict: 'inconclusive', doubts: [expect.stringContaining(message)] });
    if (options) expect((await judge(file, options)).verdict).toBe('pass');
  });

  test.each([
    ['with a card whose name changes', FILE.replaceAll('"uuid":null', '"uuid":"GPU-a"').replace('GPU 0', 'GPU 0 (L4)')],
    ['cut in mid-line', `${CUT}{"type":"sam`],
    ['as UTF-16 with CRLF', Buffer.from(`\ufeff${FILE.replaceAll('\n', '\r\n')}`, 'utf16le')],
  ])('%s', async (_, content) => {
    expect((await judge(content)).cards).toMatchObject([{ sampleCount: 20, slopeMiBPerMin: expect.closeTo(100) }]);
  });

  test.each([
    ['reads versions 1 and 2, not 3', lines({ ...header, version: 3 })],
    ['line 2: not one JSON object', `${lines(header)}{"type\n${lines(...entries)}`],
    ['line 2: not what --record writes (atMs', lines(header, { ...entries[0], atMs: 'soon' })],
    ['line 3: time goes backwards', lines(header, entries[1], entries[0])],
  ])('is refused: %s', async (words, content) => {
    await expect(judge(content)).rejects.toMatchObject(refused(words));
  });
});

test('a log larger than the heap is read', async () => {
  const rows = Array.from(
    { length: 1e6 },
    (_, n) => `${1.77e12 + n * 1000}, 0, ${4000 + (n % 500)} MiB, 24564 MiB\r\n`,
  );
  const from = saved(`timestamp, index, memory.used [MiB], memory.total [MiB]\r\n${rows.join('')}`);
  const { status, report } = await leak(['--from', from], { NODE_OPTIONS: '--max-old-space-size=32' }).ended;
  expect([status, report.cards[0].sampleCount]).toEqual([0, 1e6]);
});
