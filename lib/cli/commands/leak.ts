import type { Command } from 'commander';
import { messageOf } from '../../errors';
import { judge } from '../../leak/judge';
import type { Recording } from '../../leak/recording';
import { collect } from '../../leak/run';
import { withMaskedUrls } from '../../text/url';
import { addFlags, type Flags, fileFlagsIn, flagOf, optionsOf } from '../leak/flags';
import { ReportFiles } from '../leak/outputs';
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

Exit status: 0 pass, 1 fail, 2 could not start or report, 3 inconclusive.`;

export function define(command: Command): void {
  addFlags(command)
    .description('watch GPU memory under steady load, and say whether it leaks')
    .usage('[options] (--url URL | --pid PID | --from FILE | -- CMD...)')
    .argument('[command...]', 'a program to start, watch and end')
    .passThroughOptions()
    .addHelpText('after', EXAMPLES)
    .action(leak);
}

export function onUsageError(error: unknown, args: string[]): void {
  new ReportFiles(fileFlagsIn(args), []).notStarted(error);
}

async function leak(command: string[], flags: Flags): Promise<void> {
  // Node would exit with 1, which says that a gate failed.
  process.once('uncaughtException', (error) => {
    remark(withMaskedUrls(error?.stack ?? messageOf(error)));
    process.exit(failureStatus);
  });
  const files = new ReportFiles(flags, command);
  const recording = await measure(command, flags, files).catch((error) => {
    files.notStarted(error);
    throw error;
  });
  const report = judge(recording);

  process.exitCode = STATUS[report.verdict];
  if (flags.json) printJson(report);
  else print(textReport(report, recording, painter(process.stdout), process.stdout.columns || 80));
  if (!files.finish(report, recording)) process.exitCode ||= failureStatus;
}

async function measure(command: string[], flags: Flags, files: ReportFiles): Promise<Recording> {
  if (files.refusal) throw files.refusal;
  files.begin();
  const options = await optionsOf(command, flags);
  return showingProgress((hooks) => collect({ ...options, ...hooks }, flagOf));
}
