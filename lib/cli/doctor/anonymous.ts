// A path can hold a user's name, so a report that is meant to be passed on keeps only those that are the system's.

const SYSTEM_FOLDER =
  /^(\/usr)?\/lib(64)?\/|^\/usr\/(bin|local\/nvidia)\/|^\/run\/(opengl-driver|current-system)\/|^[a-z]:\\(Windows\\System32|Program Files\\NVIDIA Corporation)\\/i;
const KNOWN_FILE =
  /^(libnvidia-ml\.so[.\d]*|nvml\.dll|nvidia-smi(\.exe)?|vramkit(_simulator|\.glibc)?\.(node|so|dll))$/i;
/** A name may hold spaces and apostrophes, so a path is taken to run up to the next colon or double quote. */
const PATH_IN_TEXT = /(?<=^|[\s"'(=])(?:[a-z]:[\\/]|[\\/])[^:"\n]*/gi;

export function anonymousPath(path: string): string {
  const file = path.split(/[\\/]/).at(-1) ?? '';
  if (!KNOWN_FILE.test(file)) return '<path>';
  return path === file || (SYSTEM_FOLDER.test(path) && !path.includes('..')) ? path : `<path>/${file}`;
}

export const anonymousText = (text: string): string => text.replace(PATH_IN_TEXT, anonymousPath);
