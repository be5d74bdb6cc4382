import { copyFileSync, cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

/** The root of a copy of the built package, whose addon is whatever lies in the folder `addons`. */
export function packageAround(addons) {
  const root = scratch();
  cpSync(join(ROOT, 'dist'), join(root, 'dist'), { recursive: true });
  copyFileSync(join(ROOT, 'package.json'), join(root, 'package.json'));
  symlinkSync(join(ROOT, 'node_modules'), join(root, 'node_modules'));
  mkdirSync(join(root, 'build'));
  symlinkSync(addons, join(root, 'build/Release'));
  return root;
}
