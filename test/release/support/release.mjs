// The released versions, built from git history, so that tests can run them beside today's.
import { execFileSync, spawnSync } from 'node:child_process';
import { appendFileSync, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/children.mjs';
import { need } from '../../support/programs.mjs';

export const RELEASES = { '0.1.0': '6a978a6', '0.2.0': '90952aa' };

// The simulator's file is no promised format, so the release reads the cards through today's probe. Its ledger,
// accounting and admission are its own.
const TODAYS_PROBE = `
const today = require('../../../../dist/index.js');
let probe;
defaultProbe = exports.defaultProbe = () => (probe ??= today.createProbe());
`;

const git = (...args) => spawnSync('git', args, { cwd: ROOT, maxBuffer: 2 ** 28 });

function build(commit, folder) {
  mkdirSync(join(ROOT, '.cache'), { recursive: true });
  const draft = mkdtempSync(`${folder}.`);
  try {
    const input = git('archive', commit, 'lib', 'package.json', 'tsconfig.json').stdout;
    execFileSync('tar', ['-xf', '-'], { cwd: draft, input });
    execFileSync(process.execPath, [join(ROOT, 'node_modules/typescript/bin/tsc'), '--noCheck'], { cwd: draft });
    appendFileSync(join(draft, 'dist/probe/index.js'), TODAYS_PROBE);
    for (const name of ['build', 'prebuilds']) symlinkSync(join('..', '..', name), join(draft, name));
    renameSync(draft, folder);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    // Another test file may have finished the same build first.
    if (!existsSync(folder)) throw error;
  }
}

/**
 * A release: its `cli`, its `entry`, and its `root`, where `require('vramkit')` finds it. It locks files with today's
 * addon. Skips the test where the history is missing, though in CI only for a shallow clone.
 */
export function release(context, version) {
  const commit = RELEASES[version];
  const folder = join(ROOT, '.cache', `release-${commit}`);
  if (!existsSync(folder)) {
    const note = `needs commit ${commit} in the git history`;
    const present = git('cat-file', '-e', `${commit}^{commit}`).status === 0;
    const shallow = String(git('rev-parse', '--is-shallow-repository').stdout).trim() === 'true';
    if (!present && shallow) context.skip(`${note}: run "git fetch --unshallow"`);
    need(context, present, note);
    build(commit, folder);
  }
  return { root: folder, cli: join(folder, 'dist/cli/main.js'), entry: join(folder, 'dist/index.js') };
}
