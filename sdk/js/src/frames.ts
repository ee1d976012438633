// The frames of the WebSocket protocol, and their encoding in msgpack.

import { Decoder, Encoder } from "@msgpack/msgpack";
import { RamifyError } from "./errors.js";

/** Text comes as bytes if it is not UTF-8. */
export type WireText = string | Uint8Array;

export interface WireMessage {
  body: Uint8Array;
  topic?: WireText;
  key?: WireText;
  id?: WireText;
  trail?: string;
  props?: Record<string, boolean | number | bigint | string | Uint8Array>;
  urgent?: boolean;
  delete?: boolean;
  not_before?: string;
  delay?: number;
  time?: string;
  offset?: number;
  cursor?: string;
  attempt?: number;
  epoch?: number | bigint;
  reason?: WireText;
  reply_to?: WireText;
  tag?: number;
}

/** A frame from the server. Its `op` decides which fields it has. */
export interface Frame {
  op: string;
  /** The length of the encoded frame. It is not sent. */
  size: number;
  /** A gap or a loss has come after it, so its `live` no longer holds. It is not sent. */
  outdated?: boolean;
  id?: number;
  code?: string;
  message?: WireText;
  index?: number;
  servers?: string[];
  owner?: string;
  expires_in?: number;
  max_frame?: number;
  ping?: number;
  ready?: boolean;
  mode?: "broadcast" | "stream" | "state";
  queue?: string;
  since?: string;
  cursor?: string;
  live?: boolean;
  reason?: WireText;
  seq?: number;
  asked?: number;
  ms?: number;
  timed?: boolean;
  tags?: number[];
  not_held?: number[];
  messages?: WireMessage[];
  receipts?: { offset?: number; time: string; duplicate?: boolean; subscribers?: number }[];
}

/** A frame for the server. A field that is undefined is left out. */
export type Request = { op: string } & Record<string, unknown>;

export const utf8Encoder = new TextEncoder();
export const utf8Decoder = new TextDecoder("utf-8", { ignoreBOM: true });

// In a text that is not UTF-8, each byte above 127 becomes a lone surrogate. So different keys stay different, and can be sent back.
const ESCAPED_BYTE = /[\udc80-\udcff]/u;

export function textOf(text: WireText = ""): string {
  return typeof text === "string" ? text : Array.from(text, (byte) => String.fromCharCode(byte < 128 ? byte : 0xdc00 + byte)).join("");
}

export function wireText(text: string): WireText {
  if (!ESCAPED_BYTE.test(text)) return text;
  const bytesOf = (char: string) => (ESCAPED_BYTE.test(char) ? [char.charCodeAt(0) - 0xdc00] : [...utf8Encoder.encode(char)]);
  return Uint8Array.from(Array.from(text, bytesOf).flat());
}

export const errorOf = (frame: Frame) => new RamifyError(frame.code ?? "invalid", textOf(frame.message));

/** Stands for the key `__proto__`, which the msgpack decoder refuses. No UTF-8 decodes to it. */
export const PROTO_KEY = "\ud800";

const encoder = new Encoder({ useBigInt64: true, ignoreUndefined: true });
const decoder = new Decoder({ useBigInt64: true });
/** Reads the rare frame that has a property named `__proto__`, or one whose name is not UTF-8. */
const carefulDecoder = new Decoder({
  useBigInt64: true,
  mapKeyConverter: (key) => textOf(key as WireText),
  keyDecoder: {
    canBeCached: () => true,
    decode: (bytes, start, length) => utf8Decoder.decode(bytes.subarray(start, start + length)).replace(/^__proto__$/, PROTO_KEY),
  },
});

/** Replaces, in place, each number and bigint for which `convert` returns another. */
function convertNumbers(container: object, convert: (n: number | bigint) => number | bigint): void {
  const values = container as Record<string, unknown>;
  for (const name of Array.isArray(container) ? container.keys() : Object.keys(container)) {
    const value = values[name];
    if (typeof value === "number" || typeof value === "bigint") values[name] = convert(value);
    else if (typeof value === "object" && value && !ArrayBuffer.isView(value)) convertNumbers(value, convert);
  }
}

// The msgpack package writes a number beyond 32 bits as a float, and reads every integer of 64 bits as a bigint.
const widen = (n: number | bigint) => (Number.isSafeInteger(n) && (n >= 2 ** 32 || n < -(2 ** 31)) ? BigInt(n) : n);
const narrow = (n: number | bigint) => (Number.isSafeInteger(Number(n)) ? Number(n) : n);

/** Encodes a frame, whose large numbers become bigints. */
export function encode(frame: Request): Uint8Array<ArrayBuffer> {
  convertNumbers(frame, widen);
  return encoder.encode(frame);
}

export function decode(bytes: Uint8Array): Frame {
  let frame: Frame;
  try {
    frame = decoder.decode(bytes) as Frame;
  } catch {
    frame = carefulDecoder.decode(bytes) as Frame;
  }
  convertNumbers(frame, narrow);
  frame.size = bytes.length;
  return frame;
}
