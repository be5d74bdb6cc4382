import { writeFileSync } from 'node:fs';
import type { Command } from 'commander';
import { messageOf } from '../../errors';
import { judge } from '../../leak/judge';
import { collect } from '../../leak/run';
import { addFlags, type Flags, flagOf, optionsOf } from '../leak/flags';
import { htmlPage } from '../leak/html';
import { junitXml } from '../leak/junit';
import { checkOutputs } from '../leak/outputs';
import { showingProgress } from '../leak/progress';
import { textReport } from '../leak/text';
import { painter, print, printJson, remark } from '../terminal';

const STATUS = { pass: 0, fail: 1, inconclusive: 3 };

export const failureStatus = 2;

const EXAMPLES = `
Examples:
  vramkit leak --url http://127.0.0.1:8000/embed --body @input.json --health /health
  vramkit leak --preset parakeet --html leak.html
  vramkit leak --duration 10m -- python train.py
  vramkit leak --from gpu.csv

Defaults that --preset parakeet reads from the environment:
  PARAKEET_URL            --url, the server's root (else http://127.0.0.1:8080)
  LEAK_TEST_AUDIO_DIR     --audio-dir (else a synthetic 16 kHz mono WAV file)
  LEAK_TEST_AUDIO_DUR     --audio-duration
  LEAK_TEST_DURATION      --duration
  LEAK_TEST_RPM           --rpm
  LEAK_TEST_VRAM_POLL     --poll
  LEAK_TEST_COOLDOWN      --cooldown
  LEAK_TEST_HEADROOM_PCT  --max-peak
  LEAK_TEST_SLOPE_THRESH  --max-slope

Exit status: 0 pass, 1 fail, 2 could not start, 3 inconclusive.`;

export function define(command: Command): void {
  addFlags(command)
    .description('watch GPU memory under steady load, and say whether it leaks')
    .usage('[options] (--url URL | --pid PID | --from FILE | -- CMD...)')
    .argument('[command...]', 'a program to start, watch and end')
    .passThroughOptions()
    .addHelpText('after', EXAMPLES)
    .action(leak);
}

async function leak(command: string[], flags: Flags): Promise<void> {
  const options = await optionsOf(command, flags);
  checkOutputs(flags);
  const recording = await showingProgress((hooks) => collect({ ...options, ...hooks }, flagOf));
  const report = judge(recording);

  if (flags.json) printJson(report);
  else print(textReport(report, recording, painter(process.stdout), process.stdout.columns || 80));
  process.exitCode = STATUS[report.verdict];
  if (flags.junit) save(flags.junit, junitXml(report));
  if (flags.html) save(flags.html, htmlPage(report, recording));
}

function save(path: string, text: string): void {
  try {
    writeFileSync(path, text);
  } catch (error) {
    remark(`cannot write ${path}: ${messageOf(error)}`);
    process.exitCode ||= failureStatus;
  }
}
