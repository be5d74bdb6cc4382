const RATE_HZ = 16_000;
const HEADER_BYTES = 44;

/** A 16 kHz mono WAV file with the pitch and rhythm of a voice: a server may skip silence without using the GPU. */
export function syntheticSpeech(durationMs: number): File {
  const frames = Math.round((durationMs * RATE_HZ) / 1000);
  const wav = Buffer.alloc(HEADER_BYTES + 2 * frames);
  wav.write('RIFF');
  wav.writeUInt32LE(wav.length - 8, 4);
  wav.write('WAVEfmt ', 8);
  wav.writeUInt32LE(16, 16); // bytes of format that follow
  wav.writeUInt16LE(1, 20); // PCM
  wav.writeUInt16LE(1, 22); // channels
  wav.writeUInt32LE(RATE_HZ, 24);
  wav.writeUInt32LE(2 * RATE_HZ, 28); // bytes a second
  wav.writeUInt16LE(2, 32); // bytes a frame
  wav.writeUInt16LE(16, 34); // bits a sample
  wav.write('data', 36);
  wav.writeUInt32LE(2 * frames, 40);
  for (let frame = 0; frame < frames; frame++) {
    const turn = (2 * Math.PI * frame) / RATE_HZ;
    const pitch = 140 * turn + 40 * Math.sin(turn / 2);
    const voice = Math.sin(pitch) + Math.sin(2 * pitch) / 2 + Math.sin(5 * pitch) / 4;
    const syllable = Math.sin(2 * turn) ** 2;
    wav.writeInt16LE(Math.round(8000 * syllable * voice), HEADER_BYTES + 2 * frame);
  }
  return new File([wav], 'speech.wav', { type: 'audio/wav' });
}
