// A participant's key, and the signatures of docs/mail-protocol.md. The key is kept only in this page's memory.

const BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
const PKCS8_ED25519 = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

/** @type {(text: string) => Uint8Array} */
const utf8 = (text) => new TextEncoder().encode(text);

/** @type {(bytes: ArrayBuffer) => string} */
const toBase64 = (bytes) =>
  btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

/** @type {(value: number, length: number) => number[]} */
const bigEndian = (value, length) => Array.from({ length }, (_, place) => Math.floor(value / 256 ** (length - 1 - place)) % 256);

/** @type {() => string} */
export const slug = () => crypto.randomUUID().replaceAll("-", "");

/** @type {(text: string) => Promise<string>} */
export const digest = async (text) => `sha256:${toBase64(await crypto.subtle.digest("SHA-256", utf8(text)))}`;

/** RFC 8785, whose strings, numbers and order are JavaScript's own. @type {(value: any) => string} */
function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const names = Object.keys(value).filter((name) => value[name] !== undefined);
  return `{${names.sort().map((name) => `${JSON.stringify(name)}:${canonical(value[name])}`)}}`;
}

/** @type {(publicKey: string) => string} */
function didOf(publicKey) {
  const bytes = atob(publicKey.replaceAll("-", "+").replaceAll("_", "/"));
  let [rest, digits] = [[...bytes].reduce((sum, byte) => sum * 256n + BigInt(byte.charCodeAt(0)), 0xed01n), ""];
  for (; rest > 0n; rest /= 58n) digits = BASE58[rest % 58n] + digits;
  return `did:key:z${digits}`;
}

/** @type {(secret: BufferSource, algorithm: {name: string}, bits: number) => Promise<ArrayBuffer>} */
async function derive(secret, algorithm, bits) {
  return crypto.subtle.deriveBits(algorithm, await crypto.subtle.importKey("raw", secret, algorithm.name, false, ["deriveBits"]), bits);
}

export class Key {
  #key;

  /** @param {CryptoKey} key @param {string} did */
  constructor(key, did) {
    this.#key = key;
    this.did = did;
    this.id = `participant:${did}`;
  }

  /** @type {(mnemonic: string) => Promise<Key>} */
  static async of(mnemonic) {
    const words = mnemonic.toLowerCase().match(/[a-z]+/g) ?? [];
    if (![12, 15, 18, 21, 24].includes(words.length)) throw new Error(`that is ${words.length} words, and a mnemonic has 12, 15, 18, 21 or 24`);
    const seed = await derive(utf8(words.join(" ")), { name: "PBKDF2", hash: "SHA-512", salt: utf8("mnemonic"), iterations: 2048 }, 512);
    const secret = await derive(seed, { name: "HKDF", hash: "SHA-256", salt: utf8("switchyard-mail.v1"), info: utf8("participant") }, 256);
    const pkcs8 = new Uint8Array([...PKCS8_ED25519, ...new Uint8Array(secret)]);
    const load = (isExtractable) => crypto.subtle.importKey("pkcs8", pkcs8, "Ed25519", isExtractable, ["sign"]);
    // Only an export gives the public half.
    return new Key(await load(false), didOf((await crypto.subtle.exportKey("jwk", await load(true))).x));
  }

  /** @type {(json: object, domain?: string) => Promise<string>} */
  async sign(json, domain) {
    let message = utf8(canonical(json));
    if (domain) {
      const wrapped = [...utf8("orbiplex-sig-v1\0"), ...bigEndian(domain.length, 4), ...utf8(domain), ...bigEndian(message.length, 8), ...message];
      message = await crypto.subtle.digest("SHA-256", new Uint8Array(wrapped));
    }
    return toBase64(await crypto.subtle.sign("Ed25519", this.#key, message));
  }

  /** A passport or a revocation, with its issuer and its signature. @type {(fields: object) => Promise<object>} */
  async issue(fields) {
    const artifact = { ...fields, "issuer/participant_id": this.id };
    return { ...artifact, signature: { alg: "ed25519", value: await this.sign(artifact) } };
  }
}
