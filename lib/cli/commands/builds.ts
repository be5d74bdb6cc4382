import { type Command, Option } from 'commander';
import type { Listing } from '../../builds/listing';
import { checkMirror } from '../../builds/net/hosts';
import type { Warning } from '../../errors';
import { integer, invalid } from '../../options/check';
import { LONGEST_TIMER_MS, parseDuration } from '../../options/duration';
import { printable } from '../../text/printable';
import { plural } from '../../text/quantities';
import { maskedUrl } from '../../text/url';
import { numberFlag, sizeFlag } from '../flags';
import { painter, print, printJson, remark } from '../terminal';

interface PlaceFlags {
  pins: string;
  root: string;
  platform?: string;
  executable?: string;
}

interface NetworkFlags {
  allowHost?: string[];
  retries?: number;
  stallTimeout?: number;
}

interface InstallFlags extends PlaceFlags, NetworkFlags {
  key?: string;
  retryFailed?: boolean;
  reinstall?: boolean;
  maxUnpacked?: number;
}

interface PinFlags extends NetworkFlags {
  pins: string;
  platform?: string[];
  download: boolean;
  apiUrl?: string;
}

const EXAMPLES = `
Examples:
  vramkit builds pin                 pin the latest release in llama-pins.json
  vramkit builds pin b11669 --platform linux-x64
  vramkit builds list                what would be tried here, and why not the rest
  "$(vramkit builds install)" -m model.gguf`;

const placeOf = ({ pins, root, platform, executable }: PlaceFlags) => ({ pins, root, platform, executable });
const networkOf = ({ allowHost, retries, stallTimeout }: NetworkFlags) => ({
  allowHosts: allowHost,
  retries,
  stallTimeoutMs: stallTimeout,
});

function withPlaceFlags(command: Command): Command {
  return command
    .option('--root <folder>', 'builds lie in <folder>/runtime', '.vramkit')
    .option('--platform <key>', "such as linux-x64 (default: this machine's)")
    .option('--executable <name>', 'the program to find (default: llama-server)');
}

function stallTimeoutFlag(value: string): number {
  const timeoutMs = parseDuration(value, '--stall-timeout');
  if (timeoutMs >= 1 && timeoutMs <= LONGEST_TIMER_MS) return timeoutMs;
  throw invalid('--stall-timeout', 'a time from 1ms to 24 days', value);
}

function withNetworkFlags(command: Command): Command {
  const addMirror = (value: string, earlier: string[] = []) => [...earlier, checkMirror(value, '--allow-host')];
  return command
    .option(
      '--allow-host <host>',
      'trust this mirror too (http://HOST:PORT if it has no https); may be repeated',
      addMirror,
    )
    .option('--retries <n>', 'further tries of a request (default: 3)', numberFlag('--retries', integer(0, 100)))
    .option('--stall-timeout <time>', 'how long a server may be silent (default: 30s)', stallTimeoutFlag);
}

function printListing({ platform, simulated, builds }: Listing): void {
  const paint = painter(process.stdout);
  const width = Math.max(...builds.map(({ key }) => key.length));
  print(paint('bold', `Builds for ${platform}, best first${simulated ? ' (simulated GPUs)' : ''}`));
  let place = 0;
  for (const { key, tag, executable, releaseUnknown, reason } of builds) {
    const release = releaseUnknown ? 'unknown release' : tag && printable(tag);
    const state = [release, executable ? 'installed' : 'not installed'].filter(Boolean).join(', ');
    const name = key.padEnd(width);
    print(reason ? paint('dim', `  -  ${name}  ${reason}`) : `  ${++place}  ${paint('green', name)}  ${state}`);
  }
}

async function list(flags: PlaceFlags & { json?: boolean }): Promise<void> {
  const { listBuilds } = await import('../../builds/listing');
  const listing = await listBuilds({ ...placeOf(flags), onWarning: ({ message }) => remark(message) });
  if (flags.json) printJson(listing);
  else printListing(listing);
}

async function install(flags: InstallFlags): Promise<void> {
  const { ensureBestBuild, installBuild } = await import('../../builds');
  const { showingProgress } = await import('../builds/progress');
  const { key, retryFailed, reinstall, maxUnpacked: maxUnpackedBytes } = flags;
  const build = await showingProgress(async (view, signal) => {
    const said = new Set<string>();
    const sayOnce = (message: string) => said.has(message) || (said.add(message) && view.say(message));
    const listeners = { onProgress: view.update, onWarning: ({ message }: Warning) => sayOnce(message) };
    const options = { ...placeOf(flags), ...networkOf(flags), ...listeners, maxUnpackedBytes, reinstall, signal };
    if (key !== undefined) return installBuild({ ...options, key });
    const best = await ensureBestBuild({ ...options, retryFailed });
    for (const skipped of best.skipped) sayOnce(`skipping ${skipped.key}: ${skipped.reason}`);
    return best;
  });
  remark(`${build.key} is ${key === undefined ? 'ready' : 'installed'}`);
  print(build.executable);
}

async function pin(tag: string | undefined, flags: PinFlags): Promise<void> {
  const { pinRelease } = await import('../../builds/release/pin');
  const { showingProgress } = await import('../builds/progress');
  const { pins: file, platform: platforms, download, apiUrl } = flags;
  const token = process.env.GITHUB_TOKEN?.trim();
  const pinned = await showingProgress((view, signal) =>
    pinRelease({ ...networkOf(flags), file, tag, platforms, download, apiUrl, token, signal, onProgress: view.update }),
  );
  for (const { key, reason } of pinned.leftOut) remark(`left out ${key}: ${reason}`);
  const kept = pinned.kept.map((entry) => (entry.tag ? `${entry.key} (${entry.tag})` : entry.key));
  if (kept.length > 0) remark(`kept the other entries as they were: ${printable(kept.join(', '))}`);
  print(`Pinned ${plural(pinned.keys.length, 'build')} of ${pinned.tag} in ${printable(file)}`);
  for (const key of pinned.keys) print(`  ${key}`);
}

function apiUrlFlag(value: string): string {
  if (/^https?:\/\//.test(value) && URL.canParse(value)) return value;
  throw invalid('--api-url', 'an http or https URL', maskedUrl(value));
}

export function define(command: Command): void {
  command.description('choose, install and check a llama.cpp build').addHelpText('afterAll', EXAMPLES);
  const subcommand = (name: string, description: string) =>
    command.command(name).description(description).option('--pins <file>', 'the pins file', 'llama-pins.json');

  withPlaceFlags(subcommand('list', 'show the order on this machine, with the reasons'))
    .option('--json', 'print JSON')
    .action(list);

  withNetworkFlags(withPlaceFlags(subcommand('install', 'install the best build that works, and print its path')))
    .option('--retry-failed', 'download again the builds that failed to start')
    .option('--reinstall', 'download the pinned build even if one is installed')
    .addOption(
      new Option('--key <key>', 'install this build, whether or not it suits this machine').conflicts('platform'),
    )
    .option('--max-unpacked <size>', 'the most a build may unpack to (default: 4G)', sizeFlag('--max-unpacked'))
    .action(install);

  const addPlatform = (value: string, earlier: string[] = []) => [...earlier, value];
  withNetworkFlags(subcommand('pin', 'pin the builds of a release; reads GITHUB_TOKEN'))
    .argument('[tag]', 'such as b11669 (default: the latest release)')
    .option('--platform <key>', 'pin only this platform; may be repeated', addPlatform)
    .option('--no-download', 'refuse an asset with no digest, in place of hashing it')
    .option('--api-url <url>', "a stand-in for GitHub's API; gets GITHUB_TOKEN", apiUrlFlag)
    .action(pin);
}
