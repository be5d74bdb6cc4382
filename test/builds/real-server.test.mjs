import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdirSync, readFileSync, readlinkSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ensureBestBuild } from '../../lib/builds/index';
import { need, needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { probeOf, standIn } from './support/github.mjs';

const CONDA_RPATH = '$ORIGIN/../lib\0';

const librariesOf = (program) =>
  [...execFileSync('ldd', [program], { encoding: 'utf8' }).matchAll(/=> (\/\S+)/g)].map(([, path]) => path);

/** Packs the server as a release is: one top folder, its libraries beside it behind links, found through $ORIGIN. */
function packAsRelease(server) {
  const top = join(scratch(), 'llama-b1');
  mkdirSync(top);
  const program = readFileSync(server);
  program.write('$ORIGIN\0', program.indexOf(CONDA_RPATH));
  writeFileSync(join(top, 'llama-server'), program, { mode: 0o755 });
  for (const library of librariesOf(server).filter((path) => path.startsWith(dirname(server)))) {
    const file = realpathSync(library);
    copyFileSync(file, join(top, basename(file)));
    if (basename(file) !== basename(library)) symlinkSync(basename(file), join(top, basename(library)));
  }
  const pack = (...more) =>
    execFileSync('tar', ['-I', 'gzip -1', '-cf', '-', ...more, '-C', dirname(top), 'llama-b1'], { maxBuffer: 2 ** 30 });
  return { whole: pack(), withoutLibraries: pack('--exclude=lib*') };
}

test.runIf(process.platform === 'linux')(
  'a real llama-server passes as the CPU build, and not as CUDA',
  async (context) => {
    const server = realpathSync(needProgram(context, 'llama-server', "conda-forge's llama.cpp, a cpu variant"));
    const isCondaCpu = readFileSync(server).includes(CONDA_RPATH) && !librariesOf(server).join().includes('cuda');
    need(context, isCondaCpu, "needs conda-forge's cpu variant of llama-server first on PATH");
    const { whole, withoutLibraries } = packAsRelease(server);
    const github = await standIn();
    const pin = github.asset('llama.tar.gz', whole);
    const builds = {
      'linux-x64': pin,
      'linux-x64-cuda-12': { accelerator: 'cuda', requires_cuda: 12040, ...pin },
      'linux-x64-cuda-13': {
        accelerator: 'cuda',
        requires_cuda: 13000,
        ...github.asset('bare.tar.gz', withoutLibraries),
      },
    };
    const warnings = [];
    const { key, executable, skipped } = await ensureBestBuild({
      pins: { builds },
      root: scratch(),
      platform: 'linux-x64',
      probe: probeOf(13000),
      fetch: github.fetch,
      onWarning: ({ message }) => warnings.push(message),
    });

    expect(key).toBe('linux-x64');
    expect(skipped).toEqual([
      {
        key: 'linux-x64-cuda-13',
        reason: expect.stringMatching(/does not start.*error while loading shared libraries/),
      },
      { key: 'linux-x64-cuda-12', reason: expect.stringMatching(/lists no CUDA device.*Available devices/) },
    ]);
    expect(warnings).toEqual(skipped.map((skip) => `skipping ${skip.key}: ${skip.reason}`));
    const library = librariesOf(executable).find((path) => path.includes('libggml-base'));
    expect(dirname(library)).toBe(dirname(executable));
    expect(readlinkSync(library)).toMatch(/^libggml-base\.so\.\d/);
  },
);
