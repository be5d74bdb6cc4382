// Logs of other programs, and the two general ways to read a log. Each gains 180 MiB a minute.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { runLeakTest } from '../../../dist/leak/index.js';
import { vramkit } from '../../support/children.mjs';
import { kept, log, saved } from '../support/logs.mjs';

const MiB = 1024 ** 2;
const judge = (content, options) => runLeakTest({ from: saved(content), ...options });
const refused = (words) => ({ code: 'INVALID_RECORDING', message: expect.stringContaining(words) });
const slopes = ({ cards }) => Object.fromEntries(cards.map((card) => [card.label, Math.round(card.slopeMiBPerMin)]));
const ONE = { 'GPU 0': 180 };
const TWO = { 'GPU 0': 0, 'GPU 1': 180 };

describe.each([
  ['hwinfo.csv', ONE],
  ['hwinfo-footer.csv', ONE],
  ['gpuz-dedicated.txt', ONE],
  ['wandb-two-cards.csv', TWO],
  ['quoted-newline.csv', ONE],
])('%s is read', (name, expected) => {
  const text = readFileSync(kept(name), 'utf8');
  test.each([
    ['as it is', text],
    [
      'with semicolons and decimal commas',
      text.replaceAll(',', ';').replace(/(?<!\.\d+)(?<=\d)\.(?=\d+\b(?!\.))/g, ','),
    ],
  ])('%s', async (_, content) => {
    const report = await judge(content);
    expect(slopes(report)).toEqual(expected);
    expect(report).toMatchObject({ verdict: 'fail', durationMs: 693_000, doubts: [] });
    expect(report.cards.at(-1)).toMatchObject({ sampleCount: 100, baselineBytes: 3000 * MiB, finalBytes: 5079 * MiB });
  });
});

test.each([
  ['whose last header has gained a column', 'hwinfo.csv', (text) => text.replace(/\nDate,.*,/, '$&"Fan [RPM]",')],
  ['with its times in scientific notation', 'quoted-newline.csv', (text) => text.replace(/^7,/m, '7E+00,')],
  ['in lower case', 'wandb-two-cards.csv', (text) => text.toLowerCase()],
])('a log %s is read', async (_, name, change) => {
  const { cards } = await judge(change(readFileSync(kept(name), 'utf8')));
  expect(cards.at(-1)).toMatchObject({ sampleCount: 100, slopeMiBPerMin: expect.closeTo(180) });
});

describe('a quoted cell', () => {
  const noted = (note) => log('time,mem_used,note', ({ n, iso, used }) => `${iso},${used},${note(n)}`);

  test('may hold line breaks, in the header too', async () => {
    const content = log('time,"memory used\n[GiB]",note', ({ iso, used }) => `${iso},${used / 1024},"a\n\n# b"`);
    expect(slopes(await judge(content))).toEqual(ONE);
  });

  test.each([
    ['once', (n) => (n === 20 ? '"a' : 'a')],
    ['twice', (n) => (n === 20 || n === 40 ? '"a' : 'a')],
  ])('that is left open %s swallows no rows', async (_, note) => {
    await expect(judge(noted(note))).rejects.toMatchObject(refused('line 22: the quotes do not match'));
  });
});

describe('columns by name', () => {
  const content = log('Tag,Uhr,"Speicher, belegt [GB]",mem_used,gpu', ({ day, clock, used }) => [
    `${day},${clock},2,9,0`,
    `${day},${clock},${used / 1024},9,1`,
  ]);

  test.each([
    ['timestamp=Tag+Uhr,memory.used=Speicher, belegt [GB]'],
    ['memory.used = speicher, belegt [gb], timestamp = Uhr + Tag'],
    [['timestamp=Uhr', 'memory.used=Speicher, belegt [GB]']],
  ])('%j leaves the other columns their usual meanings', async (columns) => {
    expect(slopes(await judge(content, { columns }))).toEqual(TWO);
  });

  test('may give units, and a column for each card', async () => {
    const wide = log('when,a,b,size', ({ n, used }) => `${n * 10},2,${used / 1024},24`);
    const columns = 'time[s]=when,memory.used[GiB]=a,memory.used[GiB]=b,memory.total[GiB]=size';
    const report = await judge(wide, { columns });
    expect(slopes(report)).toEqual({ 'GPU 0 (a)': 0, 'GPU 1 (b)': 180 });
    expect(report.cards.map(({ totalBytes }) => totalBytes)).toEqual([24_576 * MiB, 24_576 * MiB]);
  });

  test('may say that no column numbers the cards', async () => {
    const phases = log('time,phase,mem_used', ({ n, iso, used }) => `${iso},${n % 2},${used}`);
    await expect(judge(phases)).rejects.toMatchObject(refused('index=-'));
    expect(slopes(await judge(phases, { columns: 'index=-' }))).toEqual(ONE);
  });

  test.each([
    ['timestamp=Uhr,memory.used=Speicher', 'INVALID_RECORDING', 'line 1: the header has no column called "Speicher"'],
    ['timestamp=Uhr,memroy=Speicher', 'INVALID_OPTION', 'not "memroy=Speicher"'],
    ['timestamp=Tag,timestamp=Uhr', 'INVALID_OPTION', 'timestamp=Date+Time'],
  ])('%s is refused', async (columns, code, words) => {
    await expect(judge(content, { columns })).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
  });
});

describe('a pattern', () => {
  const lines = log('started', ({ iso, used }) => [
    `at ${iso}`,
    `#0\u00a01.5/24 GB #1 \x1b[33m${used / 1024}\x1b[0m/24 GB`,
  ]);
  const READING = String.raw`#(?<gpu>\d) (?<used>[\d.]+)/(?<total>\d+ GB)`;

  test.each([
    ['text', `at (?<time>.*)|${READING}`],
    ['a RegExp', new RegExp(`AT (?<time>.*)|${READING}`, 'i')],
    ["Python's spelling", `at (?P<time>.*)|${READING}`],
  ])('as %s dates readings by the line above, and takes their unit from the total', async (_, pattern) => {
    const report = await judge(lines, { pattern });
    expect(slopes(report)).toEqual(TWO);
    expect(report.cards[0]).toMatchObject({ sampleCount: 60, peakBytes: 1536 * MiB, totalBytes: 24_576 * MiB });
  });

  test('says what it took plain times for, and what it left out', async () => {
    const content = log('mem 9000', ({ n, used }) => `t=${n * 10} mem ${used}`);
    const report = await judge(`${content}t=600 mem 58`, { pattern: String.raw`t=(?<time>\d+)|mem (?<used>\d+)` });
    expect(report.cards).toMatchObject([{ sampleCount: 60, slopeMiBPerMin: expect.closeTo(180) }]);
    expect(report.notes).toEqual([expect.stringContaining('1 reading before'), expect.stringContaining('as seconds')]);
  });

  test.each([
    ['matches no line of the file', '(?<time>x)(?<used>y)'],
    ['the group "used" matches no line', 'at (?<time>.*)|(?<used>y)'],
    ['the group "time" matches no line', `(?<time>x)|${READING}`],
    ['line 2: the group "time" is "at"', `(?<time>^at)|${READING}`],
    ['line 3: the group "used" is "#0"', 'at (?<time>.*)|(?<used>#0)'],
    ['11 readings of one card follow', `at (?<time>.*T10:00:.*)|${READING}`],
  ])('is refused: %s', async (words, pattern) => {
    await expect(judge(lines, { pattern })).rejects.toMatchObject(refused(words));
  });

  test.each([
    ['Invalid regular expression', { pattern: '(?<time>' }],
    ['it needs a group (?<time>', { pattern: '(?<used>.)' }],
    ['the group "totl" means nothing', { pattern: '(?<time>.)(?<used>.)(?<totl>.)' }],
    ['cannot be used with', { pattern: '(?<time>.)(?<used>.)', columns: 'index=-' }],
  ])('is a wrong option: %s', async (words, options) => {
    const message = expect.stringContaining(words);
    await expect(judge(lines, options)).rejects.toMatchObject({ code: 'INVALID_OPTION', message });
  });

  test('that backtracks without end is stopped, and a huge line is refused', async () => {
    const pattern = String.raw`(?<time>(\d+)*)x(?<used>\d)`;
    await expect(judge(`a\n${'1'.repeat(99)}\n`, { pattern })).rejects.toMatchObject(
      refused('line 2: options.pattern was still searching after 2s'),
    );
    await expect(judge('1'.repeat(2 * MiB), { pattern })).rejects.toMatchObject(refused('longer than 1 MiB'));
  });
});

describe('a refusal offers what reads', () => {
  const CASES = [
    ['a table in German', 'Datum;Uhrzeit;Takt [MHz];Speicher [MB]', (r) => `${r.day};${r.clock};9501;${r.used}`, ONE],
    ['a table with no header', [], (r) => [`${r.iso}, 0, 55, 900, 24564`, `${r.iso}, 1, 55, ${r.used}, 24564`], TWO],
    ['seconds and GiB that are not named', 'step,time,vram', (r) => `${r.n},${r.n * 10},${r.used / 1024}`, ONE],
    ['seconds since the machine started', 'time,mem_used', (r) => `${45_000.5 + r.n * 10},${r.used}`, ONE],
    ['a capacity beside the use', 'wall|fb_resident_gib|fb_capacity_gib', (r) => `${r.iso}|${r.used / 1024}|24`, ONE],
    ['a fixed size beside the use', 'wall|step|held_gib|whole_gib', (r) => `${r.iso}|${r.n}|${r.used / 1024}|24`, ONE],
    ['a column for each card', 'time,gpu0_mem_mb,gpu1_mem_mb', (r) => `${r.iso},900,${r.used}`, TWO],
    ['a card column of another name', 'time,slot,mem_used', (r) => [`${r.iso},0,900`, `${r.iso},1,${r.used}`], TWO],
    [
      'HWiNFO with two cards',
      'Date,Time,"GPU Memory Allocated [MB]","GPU Memory Allocated [MB]",',
      (r) => `${r.day},${r.clock},900,${r.used},`,
      { 'GPU 0 (GPU Memory Allocated [MB])': 0, 'GPU 1 (GPU Memory Allocated [MB])': 180 },
    ],
    ['a training log', 'loading', (r) => `${r.day} ${r.clock},123 INFO step ${r.n} lr: 0.1 max mem: ${r.used}`, ONE],
    ['JSON Lines', [], (r) => JSON.stringify({ mem_used: r.used * MiB, ts: r.ms / 1000 }), ONE],
    ['cards on one line', [], (r) => `[${r.clock}] GPU 0: 900MiB/24GiB, GPU 1: ${r.used}MiB/24GiB`, TWO],
    ['a table among other output', 'time,gpu,mem_used[GiB]', (r) => [`${r.iso},0,${r.used / 1024}`, 'epoch done'], ONE],
  ];

  test.each(CASES)('%s', async (_, header, round, expected) => {
    const content = log(header, round);
    const { message } = await judge(content).catch((error) => error);
    const offered = [...message.matchAll(/options\.(\w+) = ("(?:[^"\\]|\\.)*")/g)];
    const options = Object.fromEntries(offered.map(([, name, value]) => [name, JSON.parse(value)]));
    expect(slopes(await judge(content, options)), message).toEqual(expected);
  });

  test('gpustat in a loop, on the command line', async () => {
    const from = ['leak', '--from', kept('gpustat-loop.txt')];
    const { status, stderr } = await vramkit(from).ended;
    expect([status, stderr]).toEqual([2, expect.stringContaining('GPU 0 starts at 2.93 GiB')]);
    const [, pattern] = /^ {2}--pattern ['"](.*)['"]$/m.exec(stderr);
    const { stdout } = await vramkit([...from, '--pattern', pattern, '--json']).ended;
    expect(JSON.parse(stdout).cards).toMatchObject([
      { label: 'GPU 0', sampleCount: 100, totalBytes: 24_576 * MiB, slopeMiBPerMin: expect.closeTo(180) },
    ]);
  });

  test.each([
    ['memory.total [MiB]', '24576 MiB'],
    ['pid', '4242'],
  ])('nothing for a table whose only figure is %s', async (name, cell) => {
    const { message } = await judge(log(`timestamp,${name}`, ({ iso }) => `${iso},${cell}`)).catch((error) => error);
    expect(message).toContain('A log needs the time and the memory used');
  });

  test('nothing for a log without times, but how to make one', async () => {
    const { message } = await judge(log('step,memory.used', ({ n, used }) => `${n},${used}`)).catch((error) => error);
    expect(message).toMatch(/no column of times.*nvidia-smi --query-gpu=timestamp/s);
  });
});

test('UTF-16 without a byte-order mark is refused as that', async () => {
  const content = Buffer.from(readFileSync(kept('hwinfo.csv'), 'utf8'), 'utf16le');
  await expect(judge(content)).rejects.toMatchObject(refused('Save it as UTF-8'));
});
