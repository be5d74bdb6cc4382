/** A decoder for the saved file that starts with these bytes: UTF-8, or UTF-16 of either byte order. */
export function decoderFor([first, second]: Uint8Array): InstanceType<typeof TextDecoder> {
  // Without a mark, UTF-16 shows in the zero byte of the first character, which in JSON and CSV is ASCII.
  if ((first === 0xff && second === 0xfe) || (first !== 0 && second === 0)) return new TextDecoder('utf-16le');
  const bigEndian = (first === 0xfe && second === 0xff) || first === 0;
  return new TextDecoder(bigEndian ? 'utf-16be' : 'utf-8');
}

/** The text of a saved file, less any byte-order mark. */
export function decodeText(bytes: Uint8Array): string {
  return decoderFor(bytes).decode(bytes);
}
