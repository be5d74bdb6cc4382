import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/children.mjs';

/** Fills `folder` with what a clone of the working tree would hold, and with the ignored paths in `also`. */
export function copyProject(folder, also = []) {
  const listed = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: ROOT });
  for (const path of [...listed.toString().split('\0').filter(Boolean), ...also]) {
    if (path === 'node_modules') symlinkSync(join(ROOT, path), join(folder, path), 'junction');
    else if (existsSync(join(ROOT, path))) cpSync(join(ROOT, path), join(folder, path), { recursive: true });
  }
  return folder;
}
