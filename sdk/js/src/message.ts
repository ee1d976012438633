import { invalid } from "./errors.js";
import { PROTO_KEY, textOf, utf8Decoder, utf8Encoder, wireText, type WireMessage } from "./frames.js";

/** The furthest that a message may be scheduled ahead. */
const MAX_DELAY = 366 * 24 * 3600_000;

/** A string is sent as UTF-8. */
export type Body = string | Uint8Array;

/** A safe integer is sent as an integer. One that is received is a number if it is safe, and otherwise a bigint. */
export type Prop = boolean | number | bigint | string | Uint8Array;

export interface Abortable {
  /** Ends the wait. The error says whether the call may still take effect, and has the signal's reason as its `cause`. */
  signal?: AbortSignal;
}

/** What a message has besides its body. */
export interface MessageFields {
  /** Words with dots between them, for patterns to match. */
  topic?: string;
  key?: string;
  /** Makes a put safe to repeat: a queue that remembers the ID does not store the message again. */
  id?: string;
  /** Properties, for filters to match. One that is undefined is left out. */
  props?: Readonly<Record<string, Prop | undefined>>;
  /** Goes before every waiting message that is not urgent. */
  urgent?: boolean;
  /** Removes the entry with this topic and key from a state queue. */
  delete?: boolean;
  /** Stores the message now, and delivers it at this time, up to a year ahead. Only for a priority or a fan-out queue. */
  notBefore?: Date;
  /** Like `notBefore`, but in milliseconds from when the message is stored, by the broker's clock. */
  delay?: number;
  /** Comes with a received message that has an ID, and lets it be put back. Leave it as it is. */
  trail?: string;
}

/** A message that was received. A text that it lacks is empty. */
export class Message {
  readonly body: Uint8Array;
  readonly topic: string;
  readonly key: string;
  readonly id: string;
  readonly props: Readonly<Record<string, Prop>>;
  readonly urgent: boolean;
  readonly delete: boolean;
  readonly trail: string;
  /** Its place in its queue, from 0. A broadcast has none, and says 0. */
  readonly offset: number;
  /** Set only in a request, which can be replied to. It is opaque. */
  readonly replyTo: string;
  readonly #time: string | undefined;
  readonly #notBefore: string | undefined;

  /** @internal */
  constructor(wire: WireMessage) {
    this.body = wire.body;
    this.topic = textOf(wire.topic);
    this.key = textOf(wire.key);
    this.id = textOf(wire.id);
    this.props = wire.props ? Object.fromEntries(Object.entries(wire.props).map(receivedProp)) : {};
    this.urgent = wire.urgent ?? false;
    this.delete = wire.delete ?? false;
    this.trail = wire.trail ?? "";
    this.offset = wire.offset ?? 0;
    const replyTo = textOf(wire.reply_to);
    this.replyTo = replyTo.startsWith("priority/~") ? replyTo : "";
    this.#time = wire.time;
    this.#notBefore = wire.not_before;
  }

  /** When it was stored or broadcast. */
  get time(): Date {
    return new Date(this.#time ?? 0);
  }

  /** When it was due, if it was scheduled. */
  get notBefore(): Date | undefined {
    return this.#notBefore === undefined ? undefined : new Date(this.#notBefore);
  }

  /** Returns the body, read as UTF-8. */
  text(): string {
    return utf8Decoder.decode(this.body);
  }

  /** Returns the body, parsed as JSON. */
  json(): unknown {
    return JSON.parse(this.text());
  }
}

function receivedProp([name, value]: [string, Prop]): [string, Prop] {
  return [name === PROTO_KEY ? "__proto__" : name, typeof value === "object" ? value.slice() : value];
}

// Unlike instanceof, this knows the arrays of other realms, such as a test runner's sandbox.
const isBytes = (value: unknown): value is Uint8Array => Object.prototype.toString.call(value) === "[object Uint8Array]";

function sentProp([name, value]: [string, unknown]): [string, Prop] {
  if (isBytes(value)) return [name, new Uint8Array(value)];
  if (typeof value === "boolean" || typeof value === "number" || typeof value === "string") return [name, value];
  if (typeof value === "bigint" && BigInt.asIntN(64, value) === value) return [name, value];
  throw invalid(`the property ${name} must be a boolean, a number, a bigint that fits 64 bits with its sign, a string or a Uint8Array`);
}

function sentText(name: string, value: unknown) {
  if (value === undefined || value === null || value === "") return undefined;
  if (typeof value !== "string") throw invalid(`a message's ${name} must be a string, and this is of type ${typeof value}`);
  return wireText(value);
}

const isDate = (value: unknown): value is Date => Object.prototype.toString.call(value) === "[object Date]";

function sentDate(value: unknown) {
  if (value === undefined || value === null) return undefined;
  if (!isDate(value) || Number.isNaN(value.getTime())) throw invalid("notBefore must be a valid Date");
  return value.toISOString();
}

/** Rounds up, so that the message is never early. */
function sentDelay(value: unknown) {
  if (value === undefined || value === null || value === 0) return undefined;
  if (typeof value === "number" && value > 0 && value <= MAX_DELAY) return Math.ceil(value);
  throw invalid("a delay must be a number of milliseconds, from 0 to 366 days");
}

function sentSchedule(fields: MessageFields): Pick<WireMessage, "not_before" | "delay"> {
  // A received message has had its wait, so it is due at once when it is passed on.
  if (fields instanceof Message) return {};
  const schedule = { not_before: sentDate(fields.notBefore), delay: sentDelay(fields.delay) };
  if (schedule.not_before && schedule.delay) throw invalid("give notBefore or delay, but not both");
  return schedule;
}

/** Checks a message and copies it, so that the caller may use its buffers again. @internal */
export function toWire(body: Body, fields: MessageFields): WireMessage {
  if (typeof body !== "string" && !isBytes(body)) throw invalid("a body must be a string or a Uint8Array: for an object, use JSON.stringify");
  const props = fields.props && Object.entries(fields.props).filter(([, value]) => value !== undefined);
  return {
    body: typeof body === "string" ? utf8Encoder.encode(body) : new Uint8Array(body),
    topic: sentText("topic", fields.topic),
    key: sentText("key", fields.key),
    id: sentText("id", fields.id),
    trail: sentText("trail", fields.trail) as string | undefined,
    props: props?.length ? Object.fromEntries(props.map(sentProp)) : undefined,
    urgent: fields.urgent ? true : undefined,
    delete: fields.delete ? true : undefined,
    ...sentSchedule(fields),
  };
}

/** Returns no less than the size of the encoded message. @internal */
export function sizeOf(message: WireMessage): number {
  const parts = [message.body, message.topic, message.key, message.id, message.trail, message.not_before, ...Object.entries(message.props ?? {}).flat()];
  return parts.reduce<number>((sum, part) => sum + 16 + (typeof part === "string" ? 3 * part.length : typeof part === "object" ? part.length : 0), 0);
}
