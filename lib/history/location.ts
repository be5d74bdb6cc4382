import { existsSync, realpathSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';

const FILE = 'history.jsonl';

/** Where programs keep what they remember for one user. */
export function userStateFolder(): string {
  const { XDG_STATE_HOME = '', LOCALAPPDATA } = process.env;
  if (process.platform === 'win32') return LOCALAPPDATA || join(homedir(), 'AppData', 'Local');
  if (isAbsolute(XDG_STATE_HOME)) return XDG_STATE_HOME;
  return join(homedir(), process.platform === 'darwin' ? 'Library/Application Support' : '.local/state');
}

/** The file that records are added to, or null if the history is off. */
export function historyPath(): string | null {
  const chosen = process.env.VRAMKIT_HISTORY;
  if (chosen?.toLowerCase() === 'off') return null;
  const path = chosen ? resolve(chosen) : join(userStateFolder(), 'vramkit', FILE);
  if (!existsSync(path)) return /[\\/]$/.test(chosen ?? '') ? join(path, FILE) : path;
  return statSync(path).isDirectory() ? join(path, FILE) : realpathSync.native(path);
}

/** Where the file goes when it is full. */
export const olderPath = (path: string): string => `${path}.1`;
