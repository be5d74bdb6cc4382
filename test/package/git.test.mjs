// An install from a git URL has neither dist/ nor prebuilds, so it builds both.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { expectMainJob } from './support/main-job.mjs';
import { readJson, workshop } from './support/npm.mjs';
import { copyProject } from './support/project.mjs';

const { folder, npm } = await workshop();

function repository() {
  const cwd = copyProject(folder('repository'));
  // The registry on loopback packs each package anew, which changes its digest.
  const lock = JSON.stringify(readJson(cwd, 'package-lock.json'), (key, value) =>
    key === 'integrity' ? undefined : value,
  );
  writeFileSync(join(cwd, 'package-lock.json'), lock);
  const settings = ['user.name=test', 'user.email=test@example.invalid', 'commit.gpgsign=false'].flatMap((one) => [
    '-c',
    one,
  ]);
  for (const args of [['init'], ['add', '.'], ['commit', '-m', 'All']])
    execFileSync('git', [...settings, ...args], { cwd, stdio: 'pipe' });
  return `git+${pathToFileURL(cwd)}`;
}

test.runIf(process.platform === 'linux')(
  'installed from a git URL, it does the main job',
  { timeout: 600_000 },
  async () => {
    const app = folder('app');
    const { status, output } = await npm(app, ['install', '--prefix', app, repository()]);
    expect(status, output).toBe(0);
    await expectMainJob(app, /node_modules\/vramkit\/build\/Release\/vramkit\.node$/);
  },
);
