// Loaded into a process on Linux, this applies Windows' rules for open files to the ledger. It is no proof of what
// Windows does. It takes the worst case, in which some other process has every file open and never closes it:
//
// - A rename does not replace a file (MoveFileEx, in every libuv).
// - A deleted file stays listed, and its name gives EPERM to whoever opens, examines, deletes or reuses it. That is so
//   before libuv 1.49, and since then on file systems without POSIX deletion.
// - Permission denied is EPERM too.
//
// A link to PENDING stands for a deleted file, so that all processes see it.
const fs = require('node:fs');

const PENDING = '/delete-pending';
/** Nobody opens the empty files that wake waiters, or those of leftovers. */
const LEDGER_FILE = /\.(lease|queue|floor|draft|gone)$/;

const real = { ...fs };
const find = (path) => (LEDGER_FILE.test(path) ? real.lstatSync(path, { throwIfNoEntry: false }) : undefined);
const denied = (call, path) =>
  Object.assign(new Error(`EPERM: operation not permitted, ${call} '${path}'`), { code: 'EPERM', syscall: call });

function isPending(path) {
  try {
    return LEDGER_FILE.test(path) && real.readlinkSync(path) === PENDING;
  } catch {
    return false;
  }
}

for (const call of ['open', 'lstat', 'stat', 'unlink', 'rename']) {
  fs[`${call}Sync`] = (path, ...rest) => {
    // `rmSync`, with which tests clear up, passes buffers.
    if (typeof path !== 'string') return real[`${call}Sync`](path, ...rest);
    const isRefused = isPending(path) || (call === 'rename' && find(rest[0]));
    // These names would pile up by the thousand, so each is let go once it has been refused.
    if (isRefused && path.endsWith('.gone')) real.unlinkSync(path);
    if (isRefused) throw denied(call, path);
    const staysListed = call === 'unlink' && find(path)?.isFile();
    try {
      const result = real[`${call}Sync`](path, ...rest);
      if (staysListed) real.symlinkSync(PENDING, path);
      return result;
    } catch (error) {
      throw error.code === 'EACCES' && LEDGER_FILE.test(path) ? denied(call, path) : error;
    }
  };
}
