import type { Command } from 'commander';

/** What each file in `commands/` exports. An action sets `process.exitCode`, or throws. */
export interface Subcommand {
  /** Adds the description, flags and action to an empty command. */
  define(command: Command): void;
  /** The exit status when the action throws. Default: 1. */
  failureStatus?: number;
  /** The exit status for failures that have one of their own. */
  statusFor?(error: unknown): number | undefined;
  /** The exit status for a wrong flag or value. Default: 2. */
  usageStatus?: number;
  /** Called when the command line `args` cannot be parsed, so that the action never runs. */
  onUsageError?(error: unknown, args: string[]): void;
}
