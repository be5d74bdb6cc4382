// Sizes from Windows' counters, through the stand-in that VRAMKIT_TEST_COUNTERS names (support/counters.c).
const assert = require('node:assert/strict');
const { writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { snapshot, snapshotSync } = require('vramkit');
const { simulateGpus } = require('vramkit/testing');
const { GiB, scenario, vramkit } = require('./stage.cjs');

const [FIRST, SECOND, INTEGRATED] = ['0x00000001_0x000000A1', '0x00000000_0x000000B2', '0x00000000_0x000000C3'];
const { pid } = process;

async function output(args, env) {
  const command = vramkit(args, env);
  await command.ended;
  return command.output;
}

scenario(async (folder) => {
  const gpus = simulateGpus('2x24G', { unknownSizes: true });
  Object.assign(process.env, gpus.env, { COUNTERS_FILE: join(folder, 'counters') });
  const setCounters = (instances, status = '0') => {
    const lines = instances.map(([owner, adapter, size]) => `pid_${owner}_luid_${adapter}_phys_0 ${size * GiB}`);
    writeFileSync(process.env.COUNTERS_FILE, [status, ...lines].join('\n'));
  };
  const sizes = ({ devices }) =>
    devices.map(({ processes: [own] }) => [own.usedBytes && own.usedBytes / GiB, own.source]);
  const unknown = [null, undefined];
  gpus.allocate('6G');
  gpus.allocate('2G', { device: 1 });

  // The counters cannot open until their file exists, and neither kind of snapshot waits for that.
  for (const early of [await snapshot(), snapshotSync()]) assert.deepEqual(sizes(early), [unknown, unknown]);
  const waiting = snapshot({ waitForCounters: true });
  // On the second card the counter overstates. Process 4 is not in the driver's list, and process 8 has no valid data.
  const instances = [
    [pid, FIRST, 5],
    [4, FIRST, 1],
    [8, FIRST, -3],
    [pid, SECOND, 14],
    [pid, INTEGRATED, 1],
  ];
  setCounters(instances);
  for (const later of [await waiting, snapshotSync()]) {
    assert.deepEqual(sizes(later), [
      [5, 'windows-counter'],
      [2, 'windows-counter'],
    ]);
    assert.deepEqual(
      later.devices.map(({ counterTotalBytes }) => counterTotalBytes / GiB),
      [6, 14],
    );
  }

  const [status, report, leak] = await Promise.all([
    output(['status']),
    output(['doctor', '--verify']),
    output([
      'leak',
      '--pid',
      `${pid}`,
      '--device',
      '0',
      '--duration',
      '1s',
      '--poll',
      '100ms',
      '--warmup',
      '0s',
      '--json',
    ]),
  ]);
  assert.match(status, new RegExp(`${pid} +5 GiB .*\\n +Sizes are from Windows' counters, which add up to 6 GiB`));
  assert.match(report, new RegExp(`pid ${pid} +5120 MiB\\n +all processes +6144 MiB\\n +in use.* 6144 MiB\\n.* agree`));
  assert.match(report, /all processes +14336 MiB\n +in use.* 2048 MiB\n +The totals differ/);
  assert.match(leak, new RegExp(`"peakBytes": ${5 * GiB}`));
  assert.match(leak, /The sizes are from Windows' counters/);

  // A card for which the driver gives sizes keeps them.
  gpus.setFaults({ unknownSizes: false });
  assert.deepEqual(sizes(await snapshot())[0], [6, undefined]);
  gpus.setFaults({ unknownSizes: true });
  setCounters([]);
  assert.deepEqual(sizes(await snapshot()), [unknown, unknown]);

  // wine's own pdh.dll has no such counter.
  setCounters(instances, 'C0000BDB');
  const [denied, absent, page] = await Promise.all([
    output(['doctor', '--verify']),
    output(['doctor', '--verify'], { VRAMKIT_TEST_COUNTERS: join(process.env.SystemRoot, 'System32', 'pdh.dll') }),
    output(['status', '--json']),
  ]);
  assert.match(denied, /counters give no sizes: this account may not read them/);
  assert.match(absent, /counters give no sizes: this Windows has no counter "GPU Process Memory"/);
  assert.deepEqual(sizes(JSON.parse(page)), [unknown, unknown]);
  gpus.close();
});
