// The processes of one lease's job.
import { messageOf, type Warning } from '../../errors';
import { type FamilyMarks, ProcessFamily, type ProcessId } from '../../process/index';
import { Keeper } from './keeper';
import { marksOf } from './marks';

export interface Keeping {
  adopted?: FamilyMarks['adopted'];
  /** If the holder dies, the job is ended, and not waited for. */
  endsWithHolder?: boolean;
}

export class JobProcesses {
  readonly family: ProcessFamily;
  readonly #keeper: Keeper | undefined;
  #ending: Promise<void> | undefined;

  constructor(
    leaseId: string,
    lockFd: number | undefined,
    warn: (warning: Warning) => void,
    { adopted, endsWithHolder = false }: Keeping = {},
  ) {
    this.family = new ProcessFamily([], { ...marksOf(leaseId), adopted });
    const onError = (error: unknown) =>
      warn({
        code: 'LEASE_UNGUARDED',
        message: `if this process is killed, its leases may end before their jobs do: /bin/sh cannot be started (${messageOf(error)})`,
      });
    try {
      // Windows cannot hand a lock down, and there a child ends with its parent.
      const isNeeded = (lockFd !== undefined || endsWithHolder) && process.platform !== 'win32';
      if (isNeeded) this.#keeper = new Keeper(leaseId, lockFd, endsWithHolder, onError);
    } catch (error) {
      onError(error);
    }
  }

  /** Set once `end` has been called. */
  get ending(): Promise<void> | undefined {
    return this.#ending;
  }

  add(root: ProcessId): void {
    this.family.add(root);
    this.#keeper?.tell(this.family.members);
  }

  follow(): void {
    try {
      const members = this.family.follow();
      // With none in sight, the last ones still say since when to look for others.
      if (members.length > 0) this.#keeper?.tell(members);
    } catch {} // the next look catches up
  }

  /** As `ProcessFamily.end`, but only the first call signals. */
  end(...how: Parameters<ProcessFamily['end']>): Promise<void> {
    this.#ending ??= this.family.end(...how);
    return this.#ending;
  }

  close(): void {
    this.#keeper?.dismiss();
  }
}
