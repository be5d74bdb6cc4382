import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { release, userInfo } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { anonymousText } from '../../dist/cli/doctor/anonymous.js';
import { GiB, machine, script, smiOver } from '../probe/support/machines.mjs';
import { CLI, node, start, vramkit } from '../support/children.mjs';
import { scratch } from '../support/scratch.mjs';

// The stand-in for nvidia-smi is a shell script.
const onLinux = process.platform === 'linux';

function noDriver(folder = scratch()) {
  return {
    VRAMKIT_SIMULATE: '',
    VRAMKIT_NVML_PATH: join(folder, 'libnvidia-ml.so.1'),
    VRAMKIT_SMI_PATH: join(folder, 'nvidia-smi'),
    VRAMKIT_STATE_DIR: scratch(),
  };
}

/** `text` is the output with its lines joined again. */
async function outcome(child) {
  const { status, stdout, stderr } = await child.ended;
  expect(stderr).toBe('');
  return { status, stdout, text: stdout.replace(/\s+/g, ' '), json: () => JSON.parse(stdout) };
}
const doctor = (args, env) => outcome(vramkit(['doctor', ...args], { env }));

describe('doctor', () => {
  test('with no driver it exits 1, and says what it tried and what to do', async () => {
    const env = noDriver();
    const { status, text } = await doctor([], env);
    expect(status).toBe(1);
    expect(text).toContain(`failed nvml ${env.VRAMKIT_NVML_PATH}: not found Install the NVIDIA driver.`);
    expect(text).toContain(`failed nvidia-smi ${env.VRAMKIT_SMI_PATH}: not found Install the NVIDIA driver.`);
    expect(text).toContain('No GPU can be used here.');

    const asJson = await doctor(['--json'], env);
    expect(asJson.status).toBe(1);
    expect(asJson.json()).toMatchObject({
      usable: false,
      source: 'none',
      findings: [
        { part: 'addon', status: 'ok' },
        { part: 'nvml', status: 'failed', remedy: expect.stringContaining('--gpus all') },
        { part: 'nvidia-smi', status: 'failed' },
        { part: 'ledger', status: 'ok' },
        // Windows and WSL2 are told of each other's ledgers.
        ...(process.platform === 'win32' || /microsoft/i.test(release())
          ? [{ part: 'ledger', status: 'warning' }]
          : []),
      ],
    });
  });

  test('with cards it exits 0, and marks simulated ones', async () => {
    const { status, text } = await doctor([], machine('2x24G').env);
    expect(status).toBe(0);
    expect(text).toContain('can lease GPU 0, GPU 1');
    expect(text).toContain('Usable: the GPUs are simulated');
  });

  test.for([
    [{ driver: 'missing' }, /the driver is not loaded.*modprobe nvidia/],
    [{ driver: 'mismatched' }, /differ in version.*Reboot/],
    [{ lostCards: [0] }, /the card is lost.*Reset the card/],
  ])('%j has its own remedy', async ([faults, remedy]) => {
    expect(await doctor([], machine('24G', faults).env)).toMatchObject({
      status: 1,
      text: expect.stringMatching(remedy),
    });
  });

  test('a ledger that cannot be used is named, and leaves the cards usable', async () => {
    const file = join(scratch(), 'file');
    writeFileSync(file, '');
    const { status, text } = await doctor([], { ...machine('24G').env, VRAMKIT_STATE_DIR: file });
    expect(status).toBe(0);
    expect(text).toMatch(/failed ledger .*Set VRAMKIT_STATE_DIR.*leases hold only within one process/);
  });

  describe.runIf(onLinux)('without the addon', () => {
    const withoutAddon = () => ({ ...noDriver(), VRAMKIT_PREBUILD: scratch() });

    test('on musl it reads nvidia-smi, and says what is lost', async () => {
      const env = { ...withoutAddon(), LIBC: 'musl', VRAMKIT_SMI_PATH: smiOver(machine('24G')) };
      const { status, text } = await doctor([], env);
      expect(status).toBe(0);
      expect(text).toMatch(/no prebuilt addon for linux-\w+-musl/);
      expect(text).toMatch(/leases hold only within one process.*no simulated cards.*npm rebuild vramkit/);
      expect(text).toContain('Usable: the GPUs are read through nvidia-smi');
    });

    test('it gives the remedy once, and does not send the user to a demo that cannot run', async () => {
      const { text } = await doctor([], withoutAddon());
      expect(text.match(/npm rebuild vramkit|vramkit demo/g)).toEqual(['npm rebuild vramkit']);
    });

    test('where Node says that it is macOS, it says that there is no driver to install', async () => {
      const preload = join(scratch(), 'darwin.js');
      writeFileSync(preload, "Object.defineProperty(process, 'platform', { value: 'darwin' })");
      const child = start(process.execPath, ['-r', preload, CLI, 'doctor'], { env: withoutAddon() });
      const { status, text } = await outcome(child);
      expect(status).toBe(1);
      expect(text).toMatch(/no prebuilt addon for darwin-\w+, and macOS has no NVIDIA driver/);
    });
  });
});

describe.runIf(onLinux)('doctor --verify', () => {
  /** Both sources read `gpus`. nvidia-smi's output passes through `filter`, and `before` runs first. */
  const bothOver = (gpus, { filter = 'cat', before = ':' } = {}) => ({
    ...gpus.env,
    VRAMKIT_SMI_PATH: script(`${before}\n'${smiOver(gpus)}' "$@" | ${filter}`),
  });
  const differences = ({ comparisons }) => comparisons.filter(({ outcome }) => outcome !== 'same');

  test('agrees on cards, slices and processes', async () => {
    const gpus = machine([
      { memory: '24G', reserved: '400M' },
      { memory: '80G', mig: ['40G', '10G'] },
    ]);
    gpus.allocate(3 * GiB + 12_345);
    const { status, text } = await doctor(['--verify'], bothOver(gpus));
    expect(status).toBe(0);
    expect(text).toContain(`same pid ${process.pid} used 3072 MiB`);
    expect(text).toMatch(/GPU 1 slice 1 .*same free 10240 MiB/);
    expect(text).toContain('NVML and nvidia-smi agree. The GPUs are simulated.');
    const report = (await doctor(['--verify', '--json'], bothOver(gpus))).json();
    expect(report).toMatchObject({ version: 1, verdict: 'agree', simulated: true });
    expect(differences(report)).toEqual([]);
  });

  test.for([
    ['free memory', 's/21504/21404/', { subject: 'GPU 0', field: 'freeBytes', nvml: 21 * GiB }],
    ['a figure that it cannot read', 's/21504/[N\\/A]/', { field: 'freeBytes', nvidiaSmi: null }],
    ['the driver', 's/580.00/535.00/', { field: 'driverVersion', nvml: '580.00', nvidiaSmi: '535.00' }],
    ['a missing card', '/^1,/d', { field: 'cards', nvml: 2, nvidiaSmi: 1 }],
    ['a process that NVML misses', `s/, ${process.pid},/, 7,/`, { field: 'pid 7 usedBytes', nvml: null }],
  ])('differs on %s', async ([, edit, difference]) => {
    const gpus = machine('24G,8G');
    gpus.allocate('3G');
    const env = bothOver(gpus, { filter: `sed '${edit}'` });
    const { status, json } = await doctor(['--verify', '--json'], env);
    expect([status, json().verdict]).toEqual([1, 'differ']);
    expect(differences(json())).toContainEqual(expect.objectContaining({ ...difference, outcome: 'different' }));
    expect((await doctor(['--verify'], env)).text).toMatch(/DIFFERENT .*NVML .*, nvidia-smi .*bug report/);
  });

  test('a process that only NVML lists, as it does one that draws, is no difference', async () => {
    const gpus = machine('24G');
    gpus.allocate('3G');
    const { status, json } = await doctor(['--verify', '--json'], bothOver(gpus, { filter: "sed '/^GPU-/d'" }));
    expect(status).toBe(0);
    expect(differences(json())).toMatchObject([{ field: `pid ${process.pid} usedBytes`, outcome: 'nvml-only' }]);
  });

  test('a difference that is gone at the next reading is none', async () => {
    const mark = join(scratch(), 'mark');
    const before = `case "$1" in --query-gpu*) [ -e '${mark}' ] || { touch '${mark}'; edit=s/24576/9999/; };; esac`;
    expect(await doctor(['--verify'], bothOver(machine('24G'), { before, filter: 'sed "$edit"' }))).toMatchObject({
      status: 0,
    });
  });

  test('with a source missing it fails, and says why', async () => {
    const { status, text } = await doctor(['--verify'], noDriver());
    expect(status).toBe(1);
    expect(text).toMatch(/nvml .*not found\. Install the NVIDIA driver.*nvidia-smi .*not found.*Nothing was compared/);
    expect(await doctor(['--verify'], { ...machine('24G').env, VRAMKIT_SMI_PATH: '' })).toMatchObject({
      status: 1,
      text: expect.stringContaining('simulated cards have no nvidia-smi'),
    });
  });

  test.for([[[]], [['--json']]])('names no user, program or argument, with flags %j', async ([flags]) => {
    const home = join(scratch(), 'home', "private o'hidden");
    mkdirSync(home, { recursive: true });
    const gpus = machine('24G');
    const job = node("require('vramkit/testing').allocate('1G'); console.log('holding'); process.stdin.resume()", {
      env: gpus.env,
      argv0: join(home, 'private-job --token=hidden'),
    });
    await job.says(/holding/);
    symlinkSync(smiOver(gpus), join(home, 'nvidia-smi'));
    writeFileSync(join(home, 'not-runnable'), '');
    const complaining = script(`echo "cannot open ${home}/settings: denied"; exit 9`);

    const working = await doctor(['--verify', ...flags], { ...gpus.env, VRAMKIT_SMI_PATH: join(home, 'nvidia-smi') });
    expect(working.stdout).toContain(`pid ${job.pid}`);
    const failing = [
      noDriver(home),
      { ...noDriver(), VRAMKIT_NVML_PATH: join(home, 'not-runnable'), VRAMKIT_SMI_PATH: join(home, 'not-runnable') },
      { ...noDriver(), VRAMKIT_SMI_PATH: complaining, VRAMKIT_PREBUILD: home },
    ];
    for (const { stdout } of [
      working,
      ...(await Promise.all(failing.map((env) => doctor(['--verify', ...flags], env)))),
    ]) {
      expect(stdout).not.toMatch(/private|hidden|vramkit-test-/);
      expect(stdout).not.toContain(`/${userInfo().username}/`);
    }
  });
});

test.for([
  ['/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.580.65: bad', '/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.580.65: bad'],
  ['C:\\Windows\\System32\\nvml.dll: not found', 'C:\\Windows\\System32\\nvml.dll: not found'],
  ['in C:\\Users\\Some One\\app\\vramkit.node', 'in <path>/vramkit.node'],
  ['in \\\\server\\someone\\nvml.dll: denied', 'in <path>/nvml.dll: denied'],
  ['it said "/usr/lib/../../home/someone/nvidia-smi"', 'it said "<path>/nvidia-smi"'],
  ['it says "[N/A]"', 'it says "[N/A]"'],
])('in a report, %s reads %s', ([text, expected]) => {
  expect(anonymousText(text)).toBe(expected);
});
