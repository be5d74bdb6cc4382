// Whether systemd will end this process when its user logs out. A session of its own does not protect it from that.
import { spawnSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { userInfo } from 'node:os';

const MANAGER = ['org.freedesktop.login1', '/org/freedesktop/login1', 'org.freedesktop.login1.Manager'];
const ANSWER_MS = 2000;

interface Login {
  user: string;
  /** The contents of /proc/self/cgroup. */
  cgroup: string;
  /** The user's own service manager stays when they log out. */
  lingers: boolean;
  /** What `busctl` prints for logind's KillUserProcesses, KillOnlyUsers and KillExcludeUsers, one a line. */
  readSettings(): string;
}

/** The warning for a job that is started in this login. Null if it will outlive it. */
export function logoutWarning({ user, cgroup, lingers, readSettings }: Login): string | null {
  const linger = 'Run `loginctl enable-linger`';
  if (/\/user@\d+\.service\//.test(cgroup))
    return lingers ? null : `systemd will end this job when you log out of your last session. ${linger} before then`;
  if (!/\/session-\w+\.scope/.test(cgroup)) return null;
  const [kills, ...lists] = readSettings().split('\n');
  const [only = [], excluded = []] = lists.map((line) => [...line.matchAll(/"([^"]*)"/g)].map(([, name]) => name));
  const isSpared = excluded.length > 0 ? excluded.includes(user) : user === 'root';
  if (isSpared || !(only.length > 0 ? only.includes(user) : kills === 'b true')) return null;
  return `logind will end this job when you log out (KillUserProcesses). ${linger}, and queue it through \`systemd-run --user --scope\``;
}

/** Null also where it cannot be told. */
export function ownLogoutWarning(): string | null {
  const settings = ['get-property', ...MANAGER, 'KillUserProcesses', 'KillOnlyUsers', 'KillExcludeUsers'];
  try {
    const { username: user } = userInfo();
    return logoutWarning({
      user,
      cgroup: readFileSync('/proc/self/cgroup', 'utf8'),
      lingers: existsSync(`/var/lib/systemd/linger/${user}`),
      readSettings: () => spawnSync('busctl', settings, { encoding: 'utf8', timeout: ANSWER_MS }).stdout ?? '',
    });
  } catch {
    return null;
  }
}
