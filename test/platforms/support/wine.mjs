import { execFileSync } from 'node:child_process';
import { closeSync, existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, start } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

const PREFIX = join(ROOT, '.cache/wine');
// Without the overrides wine offers to download .NET and a browser engine.
const WINE = { WINEPREFIX: PREFIX, WINEDEBUG: '-all', WINEDLLOVERRIDES: 'mscoree,mshtml=', LC_ALL: 'C.UTF-8' };

function setUpWindows() {
  const ready = join(PREFIX, 'ready');
  if (existsSync(ready)) return;
  // Node refuses the Windows 7 that wine plays by default.
  for (const args of [
    ['wineboot', '-i'],
    ['winecfg', '-v', 'win10'],
  ]) {
    execFileSync('wine', args, { env: { ...process.env, ...WINE }, stdio: 'ignore' });
  }
  writeFileSync(ready, '');
}

/** Runs a Windows program to its end. Its output goes through a file, since Node cannot write to a Unix pipe there. */
export async function underWine(program, args, env) {
  setUpWindows();
  const log = join(scratch(), 'output');
  const fd = openSync(log, 'w');
  const child = start('wine', [program, ...args], { env: { ...WINE, ...env }, stdio: ['ignore', fd, fd] });
  closeSync(fd);
  return { status: (await child.ended).status, output: readFileSync(log, 'utf8') };
}
