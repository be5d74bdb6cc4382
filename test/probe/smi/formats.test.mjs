// Each quirk of nvidia-smi's output, on texts of our own.
import { expect, test } from 'vitest';
import { MiB } from '../support/machines.mjs';
import { cardRow, fromRows, readerOver, said } from '../support/scripted-smi.mjs';

const MEMORY = { totalBytes: 8192 * MiB, usedBytes: 1000 * MiB, freeBytes: 7000 * MiB, reservedBytes: 192 * MiB };
const LOST = 'Unable to determine the device handle for GPU1: 0000:0B:00.0: Unknown Error\n';
const THREE_CARDS = [0, 1, 2].map((index) => cardRow({ index, uuid: `GPU-${index}` }));

const read = (machine, options) => readerOver(fromRows({ cards: [cardRow()], ...machine }))(options);
const job = (changes) => ({ gpu_uuid: 'GPU-aa', pid: 7, used_gpu_memory: 300, process_name: 'job', ...changes });
const without = (row, ...fields) => Object.fromEntries(Object.entries(row).filter(([name]) => !fields.includes(name)));

test.for(['[N/A]', 'N/A', '[Not Supported]', '[GPU is lost]', '[Insufficient Permissions]', 'ERR!', ''])(
  'a cell that holds "%s" is unknown, and costs no other',
  (cell) => {
    const unknown = (...fields) => Object.fromEntries(fields.map((field) => [field, cell]));
    const cards = [
      cardRow(unknown('memory.reserved', 'compute_cap', 'power.draw', 'name', 'pci.bus_id')),
      cardRow({ index: 1, ...unknown('memory.free', 'uuid') }),
    ];
    const processes = [job(unknown('used_gpu_memory', 'process_name'))];
    expect(read({ cards, processes }, { telemetry: true })).toMatchObject({
      devices: [
        {
          name: null,
          pciBusId: null,
          computeCapability: null,
          memory: { ...MEMORY, reservedBytes: null },
          processes: [{ pid: 7, name: null, usedBytes: null }],
          telemetry: { utilizationPercent: 7, temperatureC: 45, powerWatts: null },
        },
        { uuid: null, name: 'Test card', memory: null, unifiedMemory: false, processes: null },
      ],
      warnings: [{ code: 'DEVICE_UNREADABLE', message: expect.stringContaining('GPU 1') }],
    });
  },
);

test.for([
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['CR', (text) => text.replaceAll('\n', '\r')],
  ['no last newline', (text) => text.trimEnd()],
  ['a byte-order mark', (text) => `\ufeff${text}`],
  ['empty lines', (text) => `\n${text.replaceAll('\n', '\n\n')}`],
  ['units', (text) => text.replace(/\b(8192|1000|7000|192|300),/g, '$1 MiB,')],
  ['a warning between the rows', (text) => text.replace('\n', '\nWARNING: infoROM is corrupted at gpu 0000:0A:00.0\n')],
])('%s changes nothing', ([, change]) => {
  const plain = fromRows({ cards: THREE_CARDS, processes: [job({ gpu_uuid: 'GPU-2' })] });
  const expected = readerOver(plain)();
  expect(expected.devices[2]).toMatchObject({ memory: MEMORY, processes: [{ name: 'job', usedBytes: 300 * MiB }] });
  expect(readerOver((args) => ({ ...plain(args), text: change(plain(args).text) }))()).toEqual(expected);
});

test('no row is dropped in silence', () => {
  const cards = [cardRow(), cardRow({ index: '[GPU is lost]' }), cardRow({ index: 'two' })];
  const { devices, warnings } = read({ cards });
  expect(devices.map(({ index }) => index)).toEqual([0, 1]);
  expect(warnings).toEqual([{ code: 'DEVICE_UNREADABLE', message: expect.stringContaining('"two, GPU-aa') }]);
});

test('names keep their commas, quotes and backslashes, and a pid listed twice counts once', () => {
  const name = 'C:\\Program Files\\A, "B", 5\\x.exe';
  const processes = [job({ process_name: name }), job({ process_name: name }), job({ gpu_uuid: 'GPU-other', pid: 8 })];
  expect(read({ processes }).devices[0].processes).toEqual([{ pid: 7, name, usedBytes: 300 * MiB }]);
});

test.for([{ pid: '[Not Supported]' }, { gpu_uuid: '[Not Supported]', pid: '[Not Supported]' }])(
  'a card that cannot list its processes has null, not none (%j)',
  (cells) => {
    expect(read({ processes: [job(cells)] }).devices[0].processes).toBeNull();
  },
);

test('a process query that fails costs only the processes', () => {
  const answer = fromRows({ cards: [cardRow()] });
  const { devices } = readerOver((args) => (args[0]?.includes('-apps') ? said('Not Supported', 3) : answer(args)))();
  expect(devices).toMatchObject([{ memory: MEMORY, processes: null }]);
});

test("an old driver's four-digit PCI domain is given as NVML gives it", () => {
  expect(read({ cards: [cardRow({ 'pci.bus_id': '0000:0a:00.0' })] }).devices[0].pciBusId).toBe('00000000:0A:00.0');
});

test.for([
  [['memory.reserved'], { devices: [{ computeCapability: '8.6', memory: { ...MEMORY, reservedBytes: null } }] }],
  [['compute_cap', 'memory.reserved', 'mig.mode.current'], { devices: [{ computeCapability: null }] }],
  [['driver_version'], { driverVersion: null, devices: [{ computeCapability: '8.6', memory: MEMORY }] }],
])('the fields %j, unknown to a driver, are left out and not asked for again', ([fields, expected]) => {
  const reader = readerOver(fromRows({ cards: [without(cardRow(), ...fields)], others: { '-q -d MEMORY': '' } }));
  expect(reader()).toMatchObject(expected);
  expect(reader({ processes: false })).toMatchObject(expected);
  expect(reader.asked).toHaveLength(1);
});

test('an unknown field is found even when it is not named', () => {
  const answer = fromRows({ cards: [without(cardRow(), 'compute_cap', 'memory.reserved')] });
  const { devices } = readerOver((args) => (answer(args).status === 2 ? said('', 2) : answer(args)))();
  expect(devices[0].memory).toEqual({ ...MEMORY, reservedBytes: null });
});

test('what was learnt of a driver is forgotten when it fails or is updated', () => {
  const driver = (row, cuda) => fromRows({ cards: [row], others: { '--version': `CUDA Version : ${cuda}` } });
  let answer = () => said('usage: something else', 2);
  const reader = readerOver((args) => answer(args));
  expect(reader().cause).toContain('usage: something else');
  answer = driver(without(cardRow({ driver_version: '470.1' }), 'compute_cap'), '11.4');
  expect(reader()).toMatchObject({ cudaVersion: 11040, devices: [{ memory: MEMORY, computeCapability: null }] });
  answer = driver(cardRow(), '13.0');
  expect(reader().cudaVersion).toBe(13000);
  expect(reader().devices[0].computeCapability).toBe('8.6');
});

test.for([
  ['--version', 'NVML version  : 550.54\nCUDA Version  : 12.4\n', 12040],
  ['--version', 'CUDA version     : Deprecated, see "CUDA UMD version" instead\nCUDA UMD version : 13.3\n', 13030],
  ['-q -d MEMORY', 'Driver Version   : 470.57\r\nCUDA Version     : 11.4\r\n', 11040],
  ['-q -d MEMORY', 'CUDA Version : 13.3 [Deprecated; will be removed in CUDA 14.0]\n', 13030],
  ['-q -d MEMORY', 'Driver Version : 390.1\n', null],
  ['-q -d MEMORY', 'CUDA Version : N/A\n', null],
  ['', '| NVIDIA-SMI 418.43   Driver Version: 418.43   CUDA Version: 10.1  |\n', 10010],
])('the CUDA version from `%s` saying %j is %s, asked for once', ([command, text, version]) => {
  const reader = readerOver(fromRows({ cards: [cardRow()], others: { [command]: text } }));
  expect([reader().cudaVersion, reader().cudaVersion]).toEqual([version, version]);
  expect(reader.asked).toHaveLength(2);
});

test('a CUDA version that could not be had is asked for again', () => {
  const others = {};
  const reader = readerOver(fromRows({ cards: [cardRow()], others }));
  expect(reader().cudaVersion).toBeNull();
  others['--version'] = 'CUDA Version : 12.8';
  expect(reader().cudaVersion).toBe(12080);
});

test('exit 6 is a driver with no cards', () => {
  expect(readerOver(() => said('No devices were found\n', 6))()).toMatchObject({ source: 'nvidia-smi', devices: [] });
});

test.for([
  [9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", /not loaded/, /modprobe/],
  [12, "NVIDIA-SMI couldn't find libnvidia-ml.so library in your system.", /library was not found/, /Install/],
  [18, 'Failed to initialize NVML: Driver/library version mismatch', /differ in version/, /Reboot/],
  [255, 'Failed to initialize NVML: Unknown Error', /driver failed/, /container/],
  [0, '', /said nothing/, /Check that it is nvidia-smi/],
  [0, 'Hello', /no table of cards/, /Check that it is nvidia-smi/],
])('exit %i with its words on standard output is a failure with a remedy', ([status, words, cause, remedy]) => {
  const reader = readerOver(() => said(`${words}\n`, status));
  const failure = reader();
  expect(failure).toMatchObject({ cause: expect.stringMatching(cause), remedy: expect.stringMatching(remedy) });
  expect(failure.cause).toContain(words);
  expect(reader.asked).toHaveLength(2);
});

test.for([
  [15, 15],
  [255, 255],
  [0, 6],
])('a lost card hides no other when all cards exit %i and it alone exits %i', ([forAll, forIt]) => {
  const answer = fromRows({ cards: THREE_CARDS });
  const rest = fromRows({ cards: [THREE_CARDS[0], THREE_CARDS[2]] });
  const { devices, warnings } = readerOver((args) => {
    if (!args.includes('-i')) return said(LOST + (forAll === 0 ? rest(args).text : ''), forAll);
    return args.at(-1) === '1' ? said(`${LOST}No devices were found\n`, forIt) : answer(args);
  })();
  expect(devices.map(({ memory }) => memory)).toEqual([MEMORY, null, MEMORY]);
  expect(warnings).toEqual([{ code: 'DEVICE_UNREADABLE', message: expect.stringMatching(/GPU 1 .*card is lost/) }]);
});

test('a failure that never ends is not taken for many cards', () => {
  expect(readerOver(() => said(LOST, 15))().devices).toMatchObject([{ index: 0, memory: null }]);
  expect(readerOver(() => said('', 139))().cause).toMatch(/code 139.*said nothing/);
});

const LISTING = `GPU 0: Test card (UUID: GPU-aa)
  MIG 1c.3g.20gb  Device  0: (UUID: MIG-one)
  MIG 1c.3g.20gb  Device  1: (UUID: MIG-GPU-aa/2/1)
GPU 1: Test card (UUID: GPU-bb)
  MIG 7g.40gb     Device  0: (UUID: MIG-elsewhere)
`;
const xmlMemory = (tag, total, used) =>
  `<${tag}><total>${total} MiB</total><used>${used} MiB</used><free>${total - used} MiB</free></${tag}>`;
const xmlSlice = (index) => `<mig_device><index>${index}</index><gpu_instance_id>2</gpu_instance_id>
  <compute_instance_id>${index}</compute_instance_id>
  ${xmlMemory('bar1_memory_usage', 32767, 0)}${xmlMemory('fb_memory_usage', 20000, 500)}</mig_device>`;
const xmlReport = (processes) => `<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">
<nvidia_smi_log><gpu id="00000000:0A:00.0"><mig_devices>${xmlSlice(0)}${xmlSlice(1)}</mig_devices>
${xmlMemory('fb_memory_usage', 40000, 500)}<processes>${processes}</processes></gpu></nvidia_smi_log>`;
const XML_PROCESS = `<process_info><gpu_instance_id>2</gpu_instance_id><compute_instance_id>1</compute_instance_id>
  <pid>7</pid><process_name>a : b &amp; c</process_name><used_memory>480 MiB</used_memory></process_info>`;
const textSlice = (index) => `    MIG Device
        Index                   : ${index}
        GPU Instance ID         : 2
        Compute Instance ID     : ${index}
        Shared FB Memory Usage
            Total               : 20000 MiB
            Used                : 500 MiB
            Free                : 19500 MiB
        Shared BAR1 Memory
            Total               : 32767 MiB
`;
const TEXT_REPORT = `Attached GPUs : 1
GPU 00000000:0A:00.0
${textSlice(0)}${textSlice(1)}    Processes
        GPU instance ID         : 2
        Compute instance ID     : 1
        Process ID              : 7
            Name                : a : b & c
            Used GPU Memory     : 480 MiB
`;
const withMig = (others) =>
  read({ cards: [cardRow({ 'mig.mode.current': 'Enabled' })], others: { '-L': LISTING, ...others } });

test.for([
  ['XML', { '-q -x': xmlReport(XML_PROCESS) }],
  ['text', { '-q -i 0': TEXT_REPORT }],
  ['text with CRLF', { '-q -i 0': TEXT_REPORT.replaceAll('\n', '\r\n'), '-L': LISTING.replaceAll('\n', '\r\n') }],
])('slices are put together from the listing and the report as %s', ([, others]) => {
  const memory = { totalBytes: 20000 * MiB, usedBytes: 500 * MiB, freeBytes: 19500 * MiB, reservedBytes: null };
  const shared = { name: 'Test card MIG 1c.3g.20gb', gpuInstanceId: 2, memory };
  expect(withMig(others).devices[0].migDevices).toMatchObject([
    { ...shared, index: 0, uuid: 'MIG-one', processes: [] },
    { ...shared, index: 1, uuid: 'MIG-GPU-aa/2/1', processes: [{ pid: 7, name: 'a : b & c', usedBytes: 480 * MiB }] },
  ]);
});

test('slices whose processes are denied have null, not none', () => {
  const { migDevices } = withMig({ '-q -x': xmlReport('N/A') }).devices[0];
  expect(migDevices.map(({ processes }) => processes)).toEqual([null, null]);
});

test('slices that no report describes are listed with unknown memory, and warned of', () => {
  const { devices, warnings } = withMig({ '-q -x': '<nvidia_smi_log><gpu' });
  expect(devices[0].migDevices).toMatchObject([{ uuid: 'MIG-one', memory: null, processes: null }, { memory: null }]);
  expect(warnings.map(({ message }) => /slice \d/.exec(message)[0])).toEqual(['slice 0', 'slice 1']);
});
