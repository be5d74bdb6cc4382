// What nvidia-smi says of cards that cannot take any job.
import { totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { cardRow, fromRows, readerOver } from '../support/scripted-smi.mjs';

/** A field that is `undefined` is unknown to the driver. */
function read(cells) {
  const row = Object.fromEntries(Object.entries(cardRow(cells)).filter(([, cell]) => cell !== undefined));
  return readerOver(fromRows({ cards: [row] }))();
}

test.for([
  ['Default', 'default'],
  ['Exclusive_Process', 'exclusive-process'],
  ['Exclusive_Thread', 'exclusive-process'],
  ['Prohibited', 'prohibited'],
  ['[N/A]', null],
  [undefined, null],
])('the compute mode %s is %s', ([cell, computeMode]) => {
  expect(read({ compute_mode: cell }).devices).toMatchObject([{ computeMode }]);
});

const OLD = { gpu_recovery_action: undefined };

test.for([
  [{}, false],
  ...['Reset', 'Reboot', 'Drain P2P', 'Drain and Reset'].map((action) => [{ gpu_recovery_action: action }, true]),
  [{ gpu_recovery_action: '[N/A]' }, null],
  [{ gpu_recovery_action: '[N/A]', pstate: '[GPU requires reset]' }, true],
  [{ 'memory.free': '[GPU requires reset]' }, true],
  [{ ...OLD, 'reset_status.reset_required': 'Yes' }, true],
  [{ ...OLD, 'reset_status.reset_required': 'No' }, false],
  [{ ...OLD, pstate: '[GPU requires reset]' }, true],
  [OLD, null],
])('with %j, needsReset is %s', ([cells, needsReset]) => {
  expect(read(cells).devices).toMatchObject([{ needsReset }]);
});

test('zeros are the RAM of the host on a GB10, and unknown on any other card', () => {
  const zeros = { 'memory.total': 0, 'memory.used': 0, 'memory.free': 0, 'memory.reserved': 0 };
  expect(read({ ...zeros, name: 'NVIDIA GB10' })).toMatchObject({
    devices: [{ unifiedMemory: true, memory: { totalBytes: totalmem() } }],
    warnings: [],
  });
  expect(read(zeros)).toMatchObject({
    devices: [{ unifiedMemory: false, memory: null }],
    warnings: [{ code: 'DEVICE_UNREADABLE', message: expect.stringContaining('"0, 0, 0"') }],
  });
});
