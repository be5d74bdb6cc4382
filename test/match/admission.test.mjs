import { describe, expect, test } from 'vitest';
import { checkCwd, contentionWarning, preflight } from '../../lib/match';
import { cpuWorker, GiB, worker } from './fixtures.mjs';

const reason = (code, words) => (code ? { code, message: expect.stringContaining(words) } : null);

describe('preflight', () => {
  const busy = { freeVramBytes: 0, freeRamBytes: 0, idleCpus: 0 };
  const sized = worker({ ...busy, totalRamBytes: 64 * GiB, totalCpus: 16 });
  const fleet = [
    worker({ ...busy, aliases: ['big'], tags: ['cuda-24gb', 'ffmpeg'], mountRoots: ['/data'], online: false }),
    cpuWorker({ ...busy, host: 'pi', arch: 'aarch64', tags: ['camera'], mountRoots: ['/home'] }),
  ];

  test.each([
    [{ vram: '23G', ram: '500G', cpus: 500 }, null],
    [{ host: 'big', requires: { tags: ['cuda-24gb'] } }, null],
    [{ host: 'desktpo' }, 'host', 'Unknown host "desktpo". Known hosts: desktop, big, pi. Did you mean "desktop"?'],
    [{ requires: { arch: 'riscv64' } }, 'arch', 'No eligible worker has arch "riscv64". On offer: x64, arm64.'],
    [{ host: 'big', requires: { arch: 'arm64' } }, 'arch', 'for host "big" has arch "arm64". On offer: x64.'],
    [{ requires: { os: 'darwin' } }, 'os', 'has os "darwin". On offer: linux.'],
    [{ host: 'pi', requires: { gpu: true } }, 'gpu', 'for host "pi" has a GPU'],
    [{ host: 'desktop', requires: { gpu: false } }, 'gpu', 'for host "desktop" is without a GPU'],
    [{ requires: { gpu: true, arch: 'arm64' } }, 'gpu', 'Workers tried: pi.'],
    [{ requires: { tags: ['ffmpeg', 'R'] } }, 'tags', 'has the tag "R". Tags on offer: cuda-24gb, ffmpeg, camera.'],
    [{ host: 'pi', requires: { tags: ['ffmpeg'] } }, 'tags', 'for host "pi" has the tag "ffmpeg"'],
    [{ requires: { tags: ['ffmpeg', 'camera'] } }, 'tags', 'they are on different workers'],
    [{ cwd: '/srv' }, 'cwd', 'can reach the folder "/srv"'],
    [{ vram: '23.5G' }, 'vram', 'hold 23.5 GiB of VRAM and a margin of 1 GiB. The largest card has 24 GiB.'],
    [{ host: 'pi', vram: '1G' }, 'vram', 'None has a card.'],
    [{ host: '\x1b[2J' }, 'host', 'Unknown host "\ufffd[2J"'],
  ])('%j: %s', (job, code, words) => {
    expect(preflight(job, fleet)).toEqual(reason(code, words));
  });

  test.each([
    ['any on an empty fleet', { vram: '80G', requires: { tags: ['a'] } }, [], null],
    ['a pinned host on an empty fleet', { host: 'pi' }, [], 'host', 'Unknown host "pi". Known hosts: none.'],
    ['a card of unknown size', { vram: '80G' }, [worker(), worker({ ...busy, totalVramBytes: null })], null],
    [
      'free VRAM on a worker that declares no card',
      { requires: { gpu: true } },
      [worker({ gpu: undefined, totalVramBytes: undefined })],
      'gpu',
      'Workers tried: desktop. A worker that has one must set gpu or totalVramBytes.',
    ],
    ['all the RAM and CPUs that the margins allow', { ram: '63G', cpus: 18 }, [sized], null],
    [
      'more RAM',
      { ram: '63.5G' },
      [sized],
      'ram',
      '63.5 GiB of RAM and a margin of 1 GiB. The most that one has is 64 GiB.',
    ],
    ['more CPUs', { cpus: 19 }, [sized], 'cpus', '19 CPUs. The most that one has is 16, and the margin allows 2 more.'],
    ['RAM and CPUs of unknown size', { ram: '500G', cpus: 500 }, [sized, worker()], null],
    [
      'RAM that only a host with no card has',
      { vram: '8G', ram: '100G' },
      [sized, cpuWorker({ totalRamBytes: 512 * GiB })],
      'ram',
      '64 GiB',
    ],
    ['a worker with no card', { vram: '80G' }, [worker(), cpuWorker({ totalVramBytes: null })], 'vram', '24 GiB'],
  ])('%s', (_, job, workers, code, words) => {
    expect(preflight(job, workers)).toEqual(reason(code, words));
  });

  test('takes the margins', () => {
    expect(preflight({ vram: '24G' }, fleet, { vram: 0 })).toBe(null);
    expect(preflight({ vram: '21G' }, fleet, { vram: '4G' })).toEqual(reason('vram', 'a margin of 4 GiB'));
  });
});

describe('contentionWarning', () => {
  const full = worker({ freeVramBytes: 2 * GiB, foreignVramBytes: 20 * GiB });

  test.each([
    ['a job with no GPU need', { ram: '80G' }, [full]],
    ['a fleet where one has room', { vram: '8G' }, [full, worker()]],
    ['a job with no eligible worker', { vram: '8G', host: 'laptop' }, [full]],
    ['an empty fleet', { vram: '8G' }, []],
    ['margins that leave room', { vram: '2G' }, [full], { vram: 0 }],
  ])('is silent for %s', (_, job, workers, margins) => {
    expect(contentionWarning(job, workers, margins)).toBe(null);
  });

  test.each([[{ vram: '8G' }], [{ requires: { gpu: true } }], [{ requires: { tags: ['cuda-8gb'] } }]])(
    'speaks for %j',
    (job) => expect(contentionWarning(job, [{ ...full, tags: ['cuda-8gb'] }])).toEqual(reason('busy', 'desktop')),
  );

  test('names every eligible worker and what it lacks, and no other', () => {
    const workers = [
      full,
      worker({ host: 'b', freeRamBytes: GiB }),
      worker({ host: 'c', idleCpus: 1 }),
      worker({ host: 'd', online: false }),
      worker({ host: 'e', os: 'win32' }),
    ];
    expect(contentionWarning({ vram: '8G', ram: '4G', cpus: 4, requires: { os: 'linux' } }, workers).message).toBe(
      'This 8 GiB job will wait. With the margins counted, ' +
        'desktop has 2 GiB free of the 9 GiB of VRAM needed (other programs hold 20 GiB); ' +
        'b has 1 GiB free of the 5 GiB of RAM needed; c has 1 idle CPU for a job that asks for 4; d is offline.',
    );
  });
});

describe('checkCwd', () => {
  test.each([
    ['/data', '/data', true],
    ['/data/', '/data', true],
    ['/data//a/./b', '/data/', true],
    ['/anything', '/', true],
    ['/database', '/data', false],
    ['/', '/data', false],
    ['/data/../etc', '/data', false],
    ['/Data', '/data', false],
    ['data/a', '/data', false],
    ['d:/Work/a', 'D:\\work', true],
    ['D:\\work', 'D:', true],
    ['D:\\workshop', 'D:\\work', false],
    ['D:\\work\\..\\x', 'D:\\work', false],
    ['\\\\nas\\share\\a', '\\\\NAS\\share', true],
  ])('%s under %s: %s', (cwd, root, reached) => {
    expect(checkCwd({ cwd }, [worker({ mountRoots: [root] })])).toEqual(reason(!reached && 'cwd', cwd));
  });

  const a = worker({ host: 'a', aliases: ['wsl', 'mine'], mountRoots: ['/data', '/mnt'], freeVramBytes: 0 });
  const b = cpuWorker({ host: 'b', aliases: ['wsl'], mountRoots: ['/home', '/mnt'] });

  test.each([
    ['no folder', {}, [a], null],
    ['a folder that one worker reaches', { cwd: '/home/x' }, [a, b], null],
    ['a busy or small worker', { cwd: '/data', vram: '80G' }, [a], null],
    ['a folder that none reaches', { cwd: '/srv' }, [a, b], 'cwd', '/data and /mnt on a, /home and /mnt on b'],
    ['a folder of another host', { cwd: '/home/x', host: 'a' }, [a, b], 'cwd', 'for host "a"'],
    ['a folder of an ineligible worker', { cwd: '/home/x', requires: { gpu: true } }, [a, b], 'cwd', '/home/x'],
    ['a worker that lists none', { cwd: '/srv' }, [a, worker()], null],
    ['a worker with an empty list', { cwd: '/srv' }, [worker({ mountRoots: [] })], null],
    ['an unknown host', { cwd: '/srv', host: 'z' }, [a], null],
    ['an empty fleet', { cwd: '/srv' }, [], null],
    ['/mnt/c on any', { cwd: '/mnt/c/x' }, [a], 'cwd', 'host "any" does not name one machine'],
    ['/mnt/c itself, with no workers', { cwd: '/mnt/c', host: 'any' }, [], 'cwd', '/mnt/c'],
    ['/mnt/c on a shared alias', { cwd: '/mnt/c/x', host: 'wsl' }, [a, b], 'cwd', 'Candidates: a, b.'],
    ["/mnt/c on one worker's alias", { cwd: '/mnt/c/x', host: 'mine' }, [a, b], null],
    ['/mnt/c on a name', { cwd: '/mnt/c/x', host: 'b' }, [a, b], null],
    ['/mnt/c on two processes of one host', { cwd: '/mnt/c/x', host: 'b' }, [b, b], null],
    ['/mnt/c on a host that lacks it', { cwd: '/mnt/c', host: 'b' }, [{ ...b, mountRoots: ['/x'] }], 'cwd', 'reach'],
    ['/mnt/c on an unknown host', { cwd: '/mnt/c/x', host: 'z' }, [a, b], null],
    ['/mnt/cache', { cwd: '/mnt/cache' }, [a, b], null],
  ])('%s', (_, job, workers, code, words) => {
    expect(checkCwd(job, workers)).toEqual(reason(code, words));
  });
});
