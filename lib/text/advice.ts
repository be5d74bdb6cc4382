// A message that advises a setting names it as its reader would write it: as a flag, or as an option.

let isCommandLine = false;

/** Called by the command line, which is a whole process. */
export function adviseFlags(areFlags = true): void {
  isCommandLine = areFlags;
}

export const advisesFlags = () => isCommandLine;

export const setting = (flag: string, option: string) => (isCommandLine ? flag : option);
