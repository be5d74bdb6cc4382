// The socket on which a guarded job asks its holder for memory past its size. native/limit/holder.cc is the other side.
import { randomInt } from 'node:crypto';
import { connect, createServer, type Socket } from 'node:net';

export interface Question {
  /** What the job would have on the card with this allocation, by its own count. */
  wantedBytes: number;
  /** The part of that which the driver has not given yet: this allocation, and others that are under way. */
  pendingBytes: number;
}

/** `grown`: the lease is larger now, so the job tries again. `allowed`: it takes the memory without that. */
export type Answer = 'grown' | 'allowed' | 'refused';

export interface QuestionSocket {
  /** The number in the socket's name, which the job finds in its count. */
  holder: number;
  close(): void;
}

const QUESTION_BYTES = 16;
const ADDRESS_BYTES = 108;
const PREFIX = '\0vramkit-guard-';
/** An answer is sent as its first letter. */
const ANSWERS: Answer[] = ['grown', 'allowed', 'refused'];

const addressOf = (holder: number) => PREFIX + String(holder).padStart(ADDRESS_BYTES - PREFIX.length, '0');

/** Gives `answer` one question at a time. `answer` must not reject. The socket keeps no process alive. */
export function listenForQuestions(answer: (question: Question) => Promise<Answer>): QuestionSocket {
  let turn = Promise.resolve();
  const serve = (socket: Socket) => {
    socket.unref().on('error', () => {}); // The job may have stopped waiting.
    socket.once('data', (data: Buffer) => {
      const [wantedBytes = 0, pendingBytes = 0] =
        data.length === QUESTION_BYTES ? [0, 8].map((at) => Number(data.readBigInt64LE(at))) : [];
      if (!Number.isSafeInteger(wantedBytes) || pendingBytes <= 0) return void socket.destroy();
      turn = turn.then(async () => void socket.end((await answer({ wantedBytes, pendingBytes })).charAt(0)));
    });
  };

  const holder = randomInt(1, 2 ** 48);
  // A job that cannot reach the socket runs unguarded, so a failure to listen must not end its holder.
  const server = createServer(serve).on('error', () => {});
  // Without `exclusive`, a cluster's worker would ask its primary to listen.
  server.listen({ path: addressOf(holder), exclusive: true }).unref();
  return { holder, close: () => void server.close() };
}

/** Asks another holder, as a nested lease asks the lease around it. One that cannot be reached allows the memory. */
export function askHolder(holder: number, { wantedBytes, pendingBytes }: Question): Promise<Answer> {
  return new Promise((resolve) => {
    const socket = connect(addressOf(holder)).unref();
    socket.on('error', () => {}).once('close', () => resolve('allowed'));
    socket.once('data', (data) => resolve(ANSWERS.find((answer) => answer.startsWith(String(data))) ?? 'allowed'));
    socket.write(
      Buffer.from(BigInt64Array.from([wantedBytes, pendingBytes], (bytes) => BigInt(Math.ceil(bytes))).buffer),
    );
  });
}
