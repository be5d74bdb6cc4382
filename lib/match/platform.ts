/** Turns a spelling into Node's. One that is not listed is only put in lower case. */
function speller(spellings: Record<string, RegExp>): (name: string) => string {
  const entries = Object.entries(spellings);
  return (name) => {
    const lowered = name.toLowerCase();
    return entries.find(([, others]) => others.test(lowered))?.[0] ?? lowered;
  };
}

export const archOf = speller({
  x64: /^(x86[_-]64|amd64)$/,
  arm64: /^aarch64$/,
  ia32: /^(x86|i[3-6]86)$/,
  arm: /^armv[67]l$/,
  ppc64: /^ppc64le$/,
  loong64: /^loongarch64$/,
});

export const osOf = speller({
  win32: /^(windows(_nt)?|(mingw(32|64)|msys|cygwin)_nt.*)$/,
  darwin: /^macos$/,
  linux: /^gnu\/linux$/,
});
