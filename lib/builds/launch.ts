import { type ExecFileException, execFile } from 'node:child_process';
import { stripVTControlCharacters } from 'node:util';
import { messageOf, VramkitError } from '../errors';
import { printable, shorten } from '../text/printable';
import { formatDuration } from '../text/quantities';

/** How `--list-devices` names the devices of each accelerator. */
const DEVICE_NAMES: Record<string, string> = { cuda: 'CUDA', vulkan: 'Vulkan' };
/** Windows' loader prints nothing, and leaves only a status. */
const WINDOWS_STATUSES = new Map<unknown, string>([
  [0xc0000135, 'a DLL is missing: install the Visual C++ runtime'],
  [0xc000001d, 'it uses an instruction that this processor lacks'],
]);
/** Ctrl-C, a service manager or the OOM killer sends these. They say nothing of the build. */
const FROM_OUTSIDE: unknown[] = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGKILL'];

/** How the loaders of glibc, musl, macOS and Windows report a library that is missing or too old. */
const MISSING_LIBRARY =
  /loading shared librar|cannot open shared object|\b[A-Z]+_[\d.]+'? not found|Library not loaded|a DLL is missing/;

/** Whether a build failed its check for want of a system library, which the user can install. */
export const lacksLibrary = (problem: string) => MISSING_LIBRARY.test(problem);

interface Limits {
  launchTimeoutMs?: number;
  signal?: AbortSignal;
}

function howItEnded({ code, signal, killed, message }: ExecFileException, timeoutMs: number): string {
  if (typeof code === 'string') return `could not be run (${printable(message)})`;
  if (killed) return `did not end within ${formatDuration(timeoutMs)}`;
  if (signal) return `was ended by ${signal}`;
  return WINDOWS_STATUSES.has(code) ? `failed, as ${WINDOWS_STATUSES.get(code)}` : `ended with status ${code}`;
}

/** The end of a program's output, where the loader's complaint is, as part of one line. */
function quote(output: string): string {
  const lines = stripVTControlCharacters(output).split(/[\r\n]+/);
  const said = lines.map((line) => shorten(line.trim(), 300)).filter(Boolean);
  return said.length > 0 ? `. It said: ${printable(said.slice(-4).join(' | '))}` : '';
}

/** Resolves to all that the program printed, or rejects with the reason in words. */
function run(executable: string, flag: string, { launchTimeoutMs = 60_000, signal }: Limits): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { timeout: Math.ceil(launchTimeoutMs), killSignal: 'SIGKILL', windowsHide: true } as const;
    const child = execFile(executable, [flag], options, (error, stdout, stderr) => {
      signal?.removeEventListener('abort', kill);
      const output = `${stderr}\n${stdout}`;
      if (!error) {
        resolve(output);
      } else if (!error.killed && FROM_OUTSIDE.includes(error.signal)) {
        const message = `its check was interrupted by ${error.signal}; the next call checks it again`;
        reject(new VramkitError('BUILD_UNAVAILABLE', message, { cause: error }));
      } else {
        reject(new Error(`${flag} ${howItEnded(error, launchTimeoutMs)}${quote(output)}`));
      }
    });
    // execFile's own `signal` sends SIGTERM, which a stuck program ignores.
    const kill = () => child.kill('SIGKILL');
    signal?.addEventListener('abort', kill);
    child.stdin?.end();
  });
}

/**
 * The default check: why a build does not work, or null. It runs in the caller's environment, since a build that starts
 * only with our help would fail for the user. Rejects if it was interrupted, as there is then no verdict.
 */
export async function launchProblem(executable: string, accelerator: string, limits: Limits): Promise<string | null> {
  const device = DEVICE_NAMES[accelerator];
  try {
    await run(executable, '--version', limits);
    if (!device) return null;
    const output = await run(executable, '--list-devices', limits);
    // llvmpipe is Vulkan on the CPU.
    if (new RegExp(`^[ \\t]*${device}\\d+:(?! *llvmpipe)`, 'm').test(output)) return null;
    return `it starts but lists no ${device} device, so it would compute on the CPU${quote(output)}`;
  } catch (error) {
    if (error instanceof VramkitError) throw error;
    return `it does not start: ${messageOf(error)}`;
  }
}
