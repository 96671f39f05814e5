// SHA-256, as in FIPS 180-4. The platform's own is asynchronous, and missing on plain-http pages.

const primes: number[] = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime)) primes.push(n);

const fraction = (root: number) => ((root % 1) * 2 ** 32) | 0;
const INITIAL = primes.slice(0, 8).map((prime) => fraction(Math.sqrt(prime)));
const ROUNDS = primes.map((prime) => fraction(Math.cbrt(prime)));

const rotate = (word: number, bits: number) => (word >>> bits) | (word << (32 - bits));

type State = [number, number, number, number, number, number, number, number];

export function sha256(message: Uint8Array): Uint8Array {
  const padded = new Uint8Array(Math.ceil((message.length + 9) / 64) * 64);
  const input = new DataView(padded.buffer);
  padded.set(message);
  padded[message.length] = 0x80;
  input.setBigUint64(padded.length - 8, BigInt(message.length * 8));

  let state = INITIAL as State;
  const schedule = new DataView(new ArrayBuffer(64 * 4));
  const word = (index: number) => schedule.getInt32(index * 4);
  const expand = (index: number) => {
    const [x, y] = [word(index - 15), word(index - 2)];
    const mixed = (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10));
    return word(index - 16) + word(index - 7) + mixed;
  };
  for (let block = 0; block < padded.length; block += 64) {
    let working = state;
    ROUNDS.forEach((constant, index) => {
      schedule.setInt32(index * 4, index < 16 ? input.getInt32(block + index * 4) : expand(index));
      const [a, b, c, d, e, f, g, h] = working;
      const t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g)) + constant + word(index);
      const t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      working = [(t1 + t2) | 0, a, b, c, (d + t1) | 0, e, f, g];
    });
    state = state.map((value, index) => (value + (working[index] ?? 0)) | 0) as State;
  }

  const digest = new DataView(new ArrayBuffer(32));
  state.forEach((value, index) => digest.setInt32(index * 4, value));
  return new Uint8Array(digest.buffer);
}
