// A saved file is UTF-8, unless it begins with the byte-order mark of UTF-16, as the files of Windows PowerShell do.

interface WhatwgEncoding {
  decode(bytes: Uint8Array, withoutMark: string): string;
  getBOMEncoding(bytes: Uint8Array): string | null;
}

// The package is loaded on first use, because most commands read no such file and should start quickly.
const library = () => require('whatwg-encoding') as WhatwgEncoding;

/** The text of a saved file, less any byte-order mark. */
export const decodeText = (bytes: Uint8Array) => library().decode(bytes, 'UTF-8');

/** As `decodeText`, for a file that is read piece by piece and begins with these bytes. */
export const decoderFor = (start: Uint8Array) => new TextDecoder(library().getBOMEncoding(start) ?? 'utf-8');
