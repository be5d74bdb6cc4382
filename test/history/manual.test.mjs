// The sweeps of docs/sizes.md, run as they stand.
import { readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, test } from 'vitest';
import { hostWithJobs } from '../jobs/support/queue.mjs';
import { CLI, ROOT, start } from '../support/children.mjs';
import { needProgram } from '../support/programs.mjs';
import { scratch } from '../support/scratch.mjs';
import { GiB } from './support/records.mjs';

const manual = readFileSync(join(ROOT, 'docs/sizes.md'), 'utf8');

test.runIf(process.platform === 'linux').for([
  ['sh', 'sh'],
  ['python', 'python3'],
])('the sweep in %s measures one job and sizes the rest', async ([language, program], context) => {
  const interpreter = needProgram(context, program, 'Debian');
  const { records } = await hostWithJobs();
  const cwd = scratch();
  const standIn = (name, args) =>
    writeFileSync(join(cwd, name), `#!/bin/sh\nexec '${process.execPath}' ${args}\n`, { mode: 0o755 });
  standIn('vramkit', `'${CLI}' "$@"`);
  standIn('train', `'${join(ROOT, 'dist/cli/demo/job.js')}' ${5 * GiB} 0 0`);
  const [, source] = new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, 'ms').exec(manual);
  // A real interpreter may put its own folder first on PATH, so the job has another name.
  const script = source.replace(/\bpython\b/, 'train');
  const env = { PATH: cwd + delimiter + process.env.PATH };
  expect(await start(interpreter, ['-c', script], { cwd, env }).ended).toMatchObject({ status: 0 });

  const reports = records();
  expect(reports).toMatchObject(Array(3).fill({ status: 0, peakBytes: 5 * GiB, attempts: 1 }));
  expect(reports.map(({ vramBytes }) => vramBytes / GiB).sort()).toEqual([0, 5.5, 5.5]);
});
