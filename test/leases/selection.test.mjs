import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { admits, card, fakeProbe, poolOf } from './support/cards.mjs';

beforeEach(() => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', undefined);
  vi.stubEnv('CUDA_DEVICE_ORDER', undefined);
});
afterEach(() => void vi.unstubAllEnvs());

const slice = (index, size, gpuInstanceId) => card(index, size, { uuid: `MIG-${index}`, gpuInstanceId });
const migCard = (...migDevices) => card(0, 80, { migEnabled: true, migDevices });

test.for([
  [undefined, undefined, [0, 1, 2]],
  ['0,2,-1,1', undefined, [0, 2]],
  ['1gpu2, +2', undefined, [1, 2]],
  ['2,0', undefined, [2, 0]],
  ['1,7,0', undefined, [1]],
  ['GPU-2,GPU-00aa', undefined, [2, 0]],
  [undefined, [2, 'GPU-11aa', '2'], [2, 1]],
  ['1,2', [2], [2]],
])('CUDA_VISIBLE_DEVICES=%s with devices %j leaves %j', async ([visible, devices, indices]) => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', visible);
  const pool = await poolOf({ probe: fakeProbe(8, 8, 8), devices });
  expect(pool.devices.map(({ index }) => index)).toEqual(indices);
  expect(pool.warnings).toEqual([]);
});

test.for([[''], ['-1'], ['0,1,1'], ['GPU-'], ['0', [1]], [undefined, [9]], [undefined, []]])(
  'CUDA_VISIBLE_DEVICES=%s with devices %j leaves none, and says what there is',
  async ([visible, devices]) => {
    vi.stubEnv('CUDA_VISIBLE_DEVICES', visible);
    const asked = devices ? `devices [${devices}]` : `CUDA_VISIBLE_DEVICES="${visible}"`;
    const { code, message } = await poolOf({ probe: fakeProbe(8, 8), devices }).catch((error) => error);
    expect(code).toBe('NO_DEVICES');
    for (const part of ['no devices discovered', 'GPU-11aa', asked]) expect(message).toContain(part);
  },
);

test('a named device that is not there is a warning', async () => {
  const pool = await poolOf({ probe: fakeProbe(8, 8), devices: [0, 5] });
  expect(pool.warnings).toMatchObject([{ code: 'DEVICE_NOT_FOUND', message: expect.stringContaining('[5]') }]);
  await expect(pool.acquire({ devices: [1] })).rejects.toMatchObject({ code: 'NO_DEVICES' });
});

test.for([
  ['0', undefined, ['AMBIGUOUS_INDICES']],
  ['0', 'PCI_BUS_ID', []],
  ['GPU-00aa', undefined, []],
])('on unlike cards, %s in the order %s warns %j', async ([visible, order, codes]) => {
  vi.stubEnv('CUDA_VISIBLE_DEVICES', visible);
  vi.stubEnv('CUDA_DEVICE_ORDER', order);
  const pool = await poolOf({ probe: fakeProbe(8, card(1, 24, { name: 'Another' })) });
  expect(pool.warnings.map(({ code }) => code)).toEqual(codes);
});

test('an NPU, and a card with MIG on but no slice, are not leased', async () => {
  const pool = await poolOf({ probe: fakeProbe(migCard(), card(1, 8, { uuid: 'DLA-1' }), 8) });
  expect(pool.devices.map(({ index }) => index)).toEqual([2]);
});

test('a MIG card is leased by slice, one to a request', async () => {
  const pool = await poolOf({ probe: fakeProbe(migCard(slice(0, 40, 1), slice(1, 20, 2))), indices: true });
  expect((await pool.acquire({ vram: '15G' })).env.CUDA_VISIBLE_DEVICES).toBe('MIG-1');
  await expect(pool.acquire({ vram: '50G' })).rejects.toMatchObject({ code: 'NEVER_FITS' });
  await expect(pool.acquire({ vram: '1G', gpus: 2 })).rejects.toThrow('only one MIG slice');
});

test('slices of one GPU instance share its memory', async () => {
  const pool = await poolOf({ probe: fakeProbe(migCard(slice(0, 40, 1), slice(1, 40, 1))) });
  await pool.acquire({ vram: '30G' });
  expect([await admits(pool, { vram: '11G' }), await admits(pool, { vram: '10G' })]).toEqual([false, true]);
});

test('a card is known by its UUID, else its bus id, else its index', async () => {
  const pool = await poolOf({
    probe: fakeProbe(8, card(1, 8, { uuid: null }), card(2, 8, { uuid: null, pciBusId: null })),
  });
  await pool.acquire({ gpus: 3 });
  expect((await pool.status()).leases[0].devices.map(({ id }) => id)).toEqual([
    'GPU-00aa',
    '00000000:02:00.0',
    'index:2',
  ]);
});
