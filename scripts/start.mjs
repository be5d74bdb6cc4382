// `npm start`: two jobs that do not fit one card together. `npm start -- ARGS` runs `vramkit ARGS` instead.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { snapshot } from '../dist/index.js';
import { simulateGpus } from '../dist/testing/index.js';
import { inRoot } from './staleness.mjs';

const CLI = inRoot('dist/cli/main.js');

const vramkit = (args, env) => spawnSync(process.execPath, [CLI, ...args], { env, stdio: 'inherit' }).status ?? 1;

async function runCommand(args) {
  // `doctor` is asked why no card is found, so it gets no stand-in.
  if (args[0] === 'doctor' || (await snapshot()).devices.length > 0) return vramkit(args, process.env);
  console.error('No NVIDIA GPU was found, so this runs on two simulated cards.\n');
  return vramkit(args, { ...process.env, VRAMKIT_SIMULATE: '2x24G' });
}

/** Starts a job that allocates `takes` and holds it until `finish`. Resolves once it has printed `ready`. */
async function startJob({ label, vram, takes, ready }, env) {
  const source = `
    require('vramkit/testing').allocate('${takes}');
    console.error('allocated ${takes}');
    process.stdin.resume().on('end', () => setTimeout(() => {}, 1500));`;
  const args = ['run', '--vram', vram, '--label', label, '--'];
  console.log(`\n$ vramkit ${args.join(' ')} <a job that allocates ${takes}> &`);
  const stdio = ['pipe', 'inherit', 'pipe'];
  const job = spawn(process.execPath, [CLI, ...args, process.execPath, '-e', source], { cwd: inRoot('.'), env, stdio });
  const closed = once(job, 'close');
  await new Promise((resolve, reject) => {
    createInterface(job.stderr).on('line', (line) => {
      console.log(`[${label}] ${line}`);
      if (ready.test(line)) resolve();
    });
    closed.then(() => reject(new Error(`the job "${label}" ended early`)), reject);
  });
  return {
    async finish() {
      job.stdin.end();
      const [status] = await closed;
      return status ?? 1;
    },
  };
}

// Always on a card of its own: filling a real one could end someone's job.
async function showTwoJobs() {
  console.log('Two jobs share a simulated 24 GiB card. No real GPU is used.');
  const gpus = simulateGpus('24G');
  process.once('exit', () => gpus.close());
  process.once('SIGINT', () => process.exit(130));
  const inherited = Object.entries(process.env).filter(([name]) => !/^(VRAMKIT_|CUDA_VISIBLE_DEVICES$)/.test(name));
  const env = { ...Object.fromEntries(inherited), ...gpus.env, VRAMKIT_HISTORY: 'off' };

  const train = await startJob({ label: 'train', vram: '16G', takes: '15G', ready: /^allocated/ }, env);
  const evaluate = await startJob({ label: 'evaluate', vram: '12G', takes: '11G', ready: /waiting/ }, env);
  console.log('\n$ vramkit status');
  const statuses = [vramkit(['status'], env)];
  console.log('\nWhen train ends, evaluate starts:');
  statuses.push(await train.finish(), await evaluate.finish());
  console.log("\nTo check this machine's own GPUs: npm start -- doctor");
  return Math.max(...statuses);
}

const args = process.argv.slice(2);
process.exitCode = await (args.length > 0 ? runCommand(args) : showTwoJobs());
