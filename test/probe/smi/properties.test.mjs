import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MiB } from '../support/machines.mjs';
import { cardRow, fromRows, readerOver, said } from '../support/scripted-smi.mjs';

const RUNS = { seed: 535, numRuns: 1000 };

const anyText = fc.string({ unit: 'binary' });
const PIECES = [
  ...[
    ', ',
    ', ',
    '\n',
    '\r\n',
    '    ',
    ' : ',
    '0',
    '1',
    '-1',
    '1e9',
    '9'.repeat(30),
    '1.5',
    ' MiB',
    '[N/A]',
    'Enabled',
  ],
  ...[
    'GPU-aa',
    'GPU 0:',
    '\nGPU 00000000:0A:00.0\n',
    '\n    MIG Device\n        Index : ',
    '\n    Processes\n',
    '<',
    '&#0;',
  ],
  ...[
    '\n  MIG 1g Device 0: (UUID: ',
    ')',
    'CUDA Version : ',
    '\n        Process ID : ',
    'Unable to determine the device',
  ],
];
const nearMiss = fc.array(fc.oneof(fc.constantFrom(...PIECES), anyText), { maxLength: 30 }).map((all) => all.join(''));
const TAGS = [
  'mig_device',
  'index',
  'fb_memory_usage',
  'total',
  'used',
  'free',
  'processes',
  'pid',
  '__proto__',
  'name',
];
const { element } = fc.letrec((tie) => ({
  element: fc
    .tuple(
      fc.constantFrom(...TAGS),
      fc.array(fc.oneof({ maxDepth: 3 }, fc.constantFrom(...PIECES), tie('element')), { maxLength: 4 }),
    )
    .map(([tag, content]) => `<${tag}>${content.join('')}</${tag}>`),
}));
const xml = fc.array(element).map((all) => `<log><gpu id="00000000:0A:00.0">${all.join('')}</gpu></log>`);
const noise = fc.oneof(anyText, nearMiss, xml);
const status = fc.constantFrom(0, 0, 0, 2, 6, 9, 15, 255);

const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
const isText = (value) => value === null || (typeof value === 'string' && value !== '');

function isSound({ index, uuid, name, memory, processes, migDevices }) {
  const { reservedBytes = null, ...sizes } = memory ?? {};
  return (
    [index, reservedBytes ?? 0, ...Object.values(sizes)].every(isCount) &&
    [uuid, name].every(isText) &&
    (processes ?? []).every(({ pid, name, usedBytes }) => isCount(pid) && isText(name) && isCount(usedBytes ?? 0)) &&
    migDevices.every(isSound)
  );
}

function expectValueOrClearError(result) {
  const messages = result.devices ? result.warnings.map(({ message }) => message) : [result.cause, result.remedy];
  for (const message of messages) expect(message).toMatch(/^\P{Cc}{10,600}$/u);
  if (!result.devices) return;
  expect(result.devices.filter((device) => !isSound(device))).toEqual([]);
  expect(isCount(result.cudaVersion ?? 0)).toBe(true);
  expect(JSON.parse(JSON.stringify(result))).toStrictEqual(result);
}

test('any answers give a sound snapshot or a clear failure, after a bounded number of questions', () => {
  const working = fromRows({ cards: [cardRow({ 'mig.mode.current': 'Enabled' })] });
  const outcomes = { slices: 0, failures: 0 };
  const answers = fc.array(fc.option(fc.tuple(noise, status), { freq: 2 }), { minLength: 1, maxLength: 8 });
  fc.assert(
    fc.property(answers, fc.boolean(), (script, telemetry) => {
      const reader = readerOver((args) => {
        const wrong = script[reader.asked.length % script.length];
        return wrong ? said(...wrong) : working(args);
      });
      const result = reader({ telemetry });
      expectValueOrClearError(result);
      expect(reader.asked.length).toBeLessThan(150);
      if (!result.devices) outcomes.failures++;
      else if (result.devices[0]?.migEnabled) outcomes.slices++;
    }),
    RUNS,
  );
  expect(Math.min(...Object.values(outcomes))).toBeGreaterThan(100);
});

test("any text as a card's cell, its listing or its report leaves the other card right", () => {
  const field = fc.constantFrom(...Object.keys(cardRow()));
  fc.assert(
    fc.property(field, noise, nearMiss, noise, (name, cell, listing, report) => {
      const cards = [cardRow({ 'mig.mode.current': 'Enabled', [name]: cell }), cardRow({ index: 1, uuid: 'GPU-bb' })];
      const others = { '-L': listing, '-q -x': report };
      const result = readerOver(fromRows({ cards, others }))({ telemetry: true });
      expectValueOrClearError(result);
      expect(result.devices.at(-1)).toMatchObject({ index: 1, uuid: 'GPU-bb', memory: { freeBytes: 7000 * MiB } });
    }),
    RUNS,
  );
});

test('whatever is printed for a machine is read back exactly', () => {
  const mebibytes = fc.nat(2 ** 20);
  const name = fc.stringMatching(/^[\w/][\w ,:"\\/.é[\]-]*\w$/).filter((text) => text !== 'N/A');
  const job = fc.record({ pid: fc.nat(2 ** 32 - 1), name, used: mebibytes });
  const jobs = fc.uniqueArray(job, { selector: ({ pid }) => pid });
  const card = fc.record({ name, total: mebibytes.filter(Boolean), used: mebibytes, free: mebibytes, jobs });
  fc.assert(
    fc.property(fc.array(card, { minLength: 1, maxLength: 4 }), (machine) => {
      const cards = machine.map(({ name, total, used, free }, index) =>
        cardRow({ index, uuid: `GPU-${index}`, name, 'memory.total': total, 'memory.used': used, 'memory.free': free }),
      );
      const processes = machine.flatMap(({ jobs }, index) =>
        jobs.map(({ pid, name, used }) => ({
          gpu_uuid: `GPU-${index}`,
          pid,
          process_name: name,
          used_gpu_memory: used,
        })),
      );
      expect(readerOver(fromRows({ cards, processes }))().devices).toMatchObject(
        machine.map(({ name, total, used, free, jobs }) => ({
          name,
          memory: { totalBytes: total * MiB, usedBytes: used * MiB, freeBytes: free * MiB },
          processes: jobs.map(({ pid, name, used }) => ({ pid, name, usedBytes: used * MiB })),
        })),
      );
    }),
    RUNS,
  );
});
