// What it takes to run vramkit as another user, or in a PID namespace of its own.
import { spawnSync } from 'node:child_process';
import { chmodSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/children.mjs';
import { need } from '../../support/programs.mjs';
import { scratch } from '../../support/scratch.mjs';

const NEEDED = [
  'package.json',
  'dist',
  'build/Release/vramkit.node',
  'build/Release/vramkit_simulator.so',
  'node_modules/commander',
  'node_modules/node-gyp-build',
  'node_modules/which',
  'node_modules/isexe',
];

/** The package in a folder that every user can read, wherever the clone is. */
export function publicCopy() {
  const folder = scratch();
  for (const path of NEEDED) cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  spawnSync('chmod', ['-R', 'a+rX', folder]);
  chmodSync(folder, 0o1777);
  return folder;
}

/** Spawn options for the user `uid`. */
export function asUser(context, uid) {
  const ids = { uid, gid: uid };
  need(
    context,
    process.getuid?.() === 0 && spawnSync(process.execPath, ['-v'], ids).status === 0,
    'needs root, and a Node that other users may run',
  );
  return ids;
}

/** Arguments for `unshare` that start a command with these namespaces of its own. */
export function unshared(context, ...flags) {
  const args = [...(process.getuid?.() === 0 ? [] : ['--map-root-user']), ...flags];
  need(context, spawnSync('unshare', [...args, 'true']).status === 0, `needs "unshare ${args.join(' ')}"`);
  return args;
}

export const inPidNamespace = (context) => unshared(context, '--pid', '--fork', '--mount-proc', '--kill-child');
